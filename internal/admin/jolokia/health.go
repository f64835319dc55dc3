package jolokia

import "strings"

func (s *session) healthBean() bean {
	return bean{
		name: s.brokerName().with("service", "Health"), class: "HealthView",
		attributes: func() attributes { return attributes{"CurrentStatus": s.healthStatus()} },
		operations: func() operations {
			return operations{
				"String healthStatus()": func(arguments) (any, error) { return s.healthStatus(), nil },
				"List healthList()":     func(arguments) (any, error) { return s.healthList(), nil },
				"TabularData health()":  func(arguments) (any, error) { return s.healthTable(), nil },
			}
		},
	}
}

func (s *session) healthStatus() string {
	if problems := s.Problems(); len(problems) > 0 {
		return "Getting Worried {" + strings.Join(problems, ", ") + "}"
	}
	return "Good"
}

const (
	healthID    = "amqd.problem"
	healthLevel = "WARNING"
)

func (s *session) healthRow(problem string) map[string]any {
	return map[string]any{"healthId": healthID, "level": healthLevel, "message": problem, "resource": s.brokerName().String()}
}

func (s *session) healthList() []any {
	rows := []any{}
	for _, problem := range s.Problems() {
		rows = append(rows, s.healthRow(problem))
	}
	return rows
}

// healthTable has a level for each of the four columns, since all of them make Classic's index.
func (s *session) healthTable() table {
	byMessage := map[string]any{}
	for _, problem := range s.Problems() {
		byMessage[problem] = map[string]any{s.brokerName().String(): s.healthRow(problem)}
	}
	if len(byMessage) == 0 {
		return table{}
	}
	return table{healthID: map[string]any{healthLevel: byMessage}}
}
