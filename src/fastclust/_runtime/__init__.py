"""Input checks, shards, threads, settings and progress: what every method stands on."""
