plain = ['strata']
vector = [
  'cluster_sums', 'direct', 'filtering', 'measures', 'quantized', 'seeding', 'sparse', 'streaming',
  'triangle_inequality',
]
