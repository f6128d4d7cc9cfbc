plain = ['graphs']
vector = ['eigenblocks']
