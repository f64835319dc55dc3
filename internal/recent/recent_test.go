package recent

import "testing"

func TestAnEntryLastsForTwoGenerations(t *testing.T) {
	var m Map[string, int]
	want := func(key string, value int) {
		t.Helper()
		if got, found := m.Get(key); got != value || found != (value != 0) {
			t.Errorf("%s is %d (found: %t), want %d", key, got, found, value)
		}
	}
	for _, key := range []string{"updated", "renewed", "deleted"} {
		m.Put(key, 1)
	}
	m.Rotate()
	if m.Add("updated", 9) || !m.Add("added", 9) || m.Add("added", 9) {
		t.Error("only the first Add of a key is new")
	}
	m.Update("updated", 2)
	m.Update("absent", 2)
	m.Put("renewed", 3)
	m.Put("deleted", 4)
	m.Delete("deleted")
	want("updated", 2)
	want("absent", 0)
	want("renewed", 3)
	want("deleted", 0)
	if m.CurrentLen() != 2 {
		t.Errorf("the current generation has %d entries, want 2", m.CurrentLen())
	}
	m.Rotate()
	want("updated", 0)
	want("renewed", 3)
}
