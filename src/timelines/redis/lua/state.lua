return bucket_state()
