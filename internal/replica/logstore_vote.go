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
func (j *logStore) Set(key, value []byte) error {
	name := raftValues + string(key)
	if name == voteTermValue {
		j.voteTerm = value
		return nil
	}
	values := map[string][]byte{name: value}
	if j.voteTerm != nil {
		values[voteTermValue] = j.voteTerm
		j.voteTerm = nil
	}
	_ = j.stopOnError(j.log.Write(logChange{Values: values}))
	return nil
}

// Get implements [raft.StableStore].
func (j *logStore) Get(key []byte) ([]byte, error) {
	value, err := j.log.Value(raftValues + string(key))
	return value, j.stopOnError(err)
}

// SetUint64 implements [raft.StableStore].
func (j *logStore) SetUint64(key []byte, value uint64) error {
	return j.Set(key, binary.AppendUvarint(nil, value))
}

// GetUint64 implements [raft.StableStore].
func (j *logStore) GetUint64(key []byte) (uint64, error) {
	stored, err := j.Get(key)
	value, _ := binary.Uvarint(stored) // 0 if it was never set
	return value, err
}
