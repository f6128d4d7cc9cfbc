plain = ['numbering']
vector = ['center_linkage', 'condensed_linkage', 'contraction', 'nn_chain', 'triangle']
