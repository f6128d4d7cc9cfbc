plain = ['sparse_blocks']
vector = ['blocks', 'moments', 'sums', 'swaps']
