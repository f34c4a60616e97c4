package ledger

// BackendOf returns a store's backend.
func BackendOf(s *Store) Backend { return s.backend }
