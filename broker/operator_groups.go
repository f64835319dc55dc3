package broker

import "github.com/amqd/amqd/openwire"

// Groups returns the owner of each message group that a queue remembers. Under GroupBuckets, the keys are the buckets' numbers.
func (o Operator) Groups(name openwire.Destination) (map[string]openwire.ConsumerID, error) {
	q, err := o.queue(name)
	if err != nil {
		return nil, err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	owners := make(map[string]openwire.ConsumerID, len(q.groups.byID))
	for id, place := range q.groups.byID {
		owners[id] = place.Value.(*group).owner.c.info.ConsumerID
	}
	return owners, nil
}

// ForgetGroup lets any consumer take a message group's next message. A group without an owner is ignored.
func (o Operator) ForgetGroup(name openwire.Destination, id string) error {
	return o.changeGroups(name, func(q *queue) {
		member := &entry{msg: &openwire.Message{GroupID: openwire.NewString(id)}}
		if place := q.groups.byID[q.groupOf(member)]; place != nil {
			q.forgetGroupLocked(place)
		}
	})
}

// ForgetGroups is ForgetGroup for all the groups of a queue.
func (o Operator) ForgetGroups(name openwire.Destination) error {
	return o.changeGroups(name, func(q *queue) {
		for !q.groups.empty() {
			q.forgetGroupLocked(q.groups.byUse.Front())
		}
	})
}

func (o Operator) changeGroups(name openwire.Destination, changeLocked func(*queue)) error {
	q, err := o.queue(name)
	if err != nil {
		return err
	}
	return o.do(func(work *Deferred) error {
		q.mu.Lock()
		defer q.mu.Unlock()
		changeLocked(q)
		q.dispatchLocked(work)
		return nil
	})
}
