plain = ['duplicates', 'rows', 'workers']
vector = ['rowwise', 'scans']
