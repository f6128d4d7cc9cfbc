plain = ['walks', 'graph_merges', 'median_sweep']
vector = ['leaf_order']
