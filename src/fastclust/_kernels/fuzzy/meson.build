vector = ['factors', 'fused_pass', 'indices', 'means']
