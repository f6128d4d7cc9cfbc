plain = ['kdtree', 'spanning_tree']
vector = ['brute_force_knn', 'bucket_knn', 'ivf_knn', 'kdtree_knn', 'prim']
