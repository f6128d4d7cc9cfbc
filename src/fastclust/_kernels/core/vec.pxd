# Let C++ deduce template arguments: write splat(<real>0), never splat[real](0). A trailing
# argument named `like` only supplies the lane type. Pass an array of vectors to a fused
# function by its name: Cython does not always resolve the call with &array[0].
from libc.stdint cimport int64_t, uint64_t

ctypedef fused real:
    float
    double

cdef extern from "core/vec.hpp" namespace "vec" nogil:
    enum:
        BYTES  # of one vector; it has BYTES // sizeof(T) lanes
        TILE_VECS
        TILE_POINTS

    cppclass Vec[T]:
        Vec[T] operator+(Vec[T])
        Vec[T] operator-(Vec[T])
        Vec[T] operator*(Vec[T])
        Vec[T] operator/(Vec[T])
        Vec[T] operator-()

    cppclass Mask[T]:
        Mask[T] operator&(Mask[T])
        Mask[T] operator|(Mask[T])
        Mask[T] operator~()

    cppclass Index[T]:
        Index[T] operator+(Index[T])
        Index[T] operator-(Index[T])
        Index[T] operator&(Index[T])
        Index[T] operator|(Index[T])
        Index[T] operator<<(int)
        Index[T] operator>>(int)

    Vec[T] splat[T](T value)
    Vec[T] load[T](const T* source)
    Vec[T] load_once[T](const T* source)
    void store[T](T* target, Vec[T] a)
    Vec[T] load_as[T, S](const S* source, T like)
    void store_as[T, S](S* target, Vec[T] a)
    T lane[T](Vec[T] a, int i)

    Vec[T] multiply_add[T](Vec[T] a, Vec[T] b, Vec[T] addend)
    Vec[T] minimum[T](Vec[T] a, Vec[T] b)
    Vec[T] maximum[T](Vec[T] a, Vec[T] b)
    Vec[T] absolute[T](Vec[T] a)
    Vec[T] square_root[T](Vec[T] a)
    Vec[int] pair_dot(Vec[int] a, Vec[int] b, Vec[int] addend)

    T sum_lanes[T](Vec[T] a)
    T min_lanes[T](Vec[T] a)
    T max_lanes[T](Vec[T] a)
    void transpose[T](Vec[T]* square)
    Vec[T] sum_each[T](Vec[T]* square)

    Mask[T] less[T](Vec[T] a, Vec[T] b)
    Mask[T] less_equal[T](Vec[T] a, Vec[T] b)
    Mask[T] equal[T](Vec[T] a, Vec[T] b)
    Vec[T] where[T](Mask[T] mask, Vec[T] chosen, Vec[T] otherwise)
    unsigned mask_bits[T](Mask[T] mask)
    int lowest_bit(uint64_t bits)

    Index[T] splat_index[T](int64_t value, T like)
    Index[T] count_from[T](int64_t first, T like)
    Index[T] load_index[T, S](const S* source, T like)
    void store_index[T, S](S* target, Index[T] a)
    int64_t index_lane[T](Index[T] a, int i)
    Index[T] where_index[T](Mask[T] mask, Index[T] chosen, Index[T] otherwise)
    Mask[T] equal_index[T](Index[T] a, Index[T] b)
    Mask[T] less_index[T](Index[T] a, Index[T] b)
    Index[T] as_bits[T](Vec[T] a)
    Vec[T] from_bits[T](Index[T] bits)

    void prefetch(const void* address)


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t multiple) noexcept nogil:
    return (count + multiple - 1) // multiple * multiple


cdef inline void* align_pointer(void* memory) noexcept nogil:
    """The first cache line in `memory`, which must have 64 bytes to spare."""
    return <void*>((<size_t>memory + 63) & ~<size_t>63)
