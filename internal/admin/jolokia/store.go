package jolokia

func (s *session) storeBeans() []bean {
	if s.Store == nil {
		return nil
	}
	instance := "Pebble[" + s.DataDir + "]"
	return []bean{{
		name: s.brokerName().with("service", "PersistenceAdapter", "instanceName", encode(instance)), class: "PersistenceAdapterView",
		attributes: func() attributes { return attributes{"Name": instance, "Size": s.Store.DiskUsage()} },
	}}
}

// branchBeans has one for each prepared XA branch.
func (s *session) branchBeans() (beans []bean) {
	for _, b := range s.Branches() {
		beans = append(beans, bean{
			name: s.brokerName().with("transactionType", "RecoveredXaTransaction", "xid", encode(b.XID)), class: "RecoveredXATransactionView",
			attributes: func() attributes {
				return attributes{
					"FormatId":            b.Transaction.FormatID,
					"GlobalTransactionId": signedBytes([]byte(b.Transaction.GlobalID)),
					"BranchQualifier":     signedBytes([]byte(b.Transaction.BranchQualifier)),
				}
			},
			operations: func() operations {
				return operations{
					"void heuristicCommit()":   func(arguments) (any, error) { return nil, s.Resolve(s.ctx, b.ID, true) },
					"void heuristicRollback()": func(arguments) (any, error) { return nil, s.Resolve(s.ctx, b.ID, false) },
				}
			},
		})
	}
	return beans
}
