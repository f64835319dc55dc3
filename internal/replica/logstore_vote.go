package replica

import "encoding/binary"

// Raft keeps its term and its vote among the log's named values.
const (
	raftValues    = "raft/"
	voteTermValue = raftValues + "LastVoteTerm"
)

// Set implements [raft.StableStore]. Raft sets a vote's term and then its
// candidate, and they are written together: a crash in between would give the
// last candidate a vote in the new term, with no look at its log.
func (s *logStore) Set(key, value []byte) error {
	name := raftValues + string(key)
	if name == voteTermValue {
		s.voteTerm = value
		return nil
	}
	values := map[string][]byte{name: value}
	if s.voteTerm != nil {
		values[voteTermValue] = s.voteTerm
		s.voteTerm = nil
	}
	_ = s.stopOnError(s.log.Write(logChange{Values: values}))
	return nil
}

// Get implements [raft.StableStore].
func (s *logStore) Get(key []byte) ([]byte, error) {
	value, err := s.log.Value(raftValues + string(key))
	return value, s.stopOnError(err)
}

// SetUint64 implements [raft.StableStore].
func (s *logStore) SetUint64(key []byte, value uint64) error {
	return s.Set(key, binary.AppendUvarint(nil, value))
}

// GetUint64 implements [raft.StableStore].
func (s *logStore) GetUint64(key []byte) (uint64, error) {
	stored, err := s.Get(key)
	value, _ := binary.Uvarint(stored) // 0 if it was never set
	return value, err
}
