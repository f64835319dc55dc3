package main

// A goal is the advantage that amqd aims at in each metric of one row.
type goal map[metric]float64

// classicGoals are by workload and client.
var classicGoals = map[[2]string]goal{
	{"transient", javaClient}:  {cpu: 3, rate: 1.5, peak: 5},
	{"transient", goClient}:    {rate: 5},
	{"persistent", javaClient}: {cpu: 4, rate: 2},
	{"persistent", goClient}:   {rate: 3},
	{"fanout", javaClient}:     {cpu: 4, rate: 1.5},
	{"fanout", goClient}:       {rate: 5},
	{"round-trip", javaClient}: {p50: 1.3, p99: 1.3},
	{stomp, goClient}:          {cpu: 3},
	{churn, javaClient}:        {cpu: 5, rate: 2},
	{churn, goClient}:          {rate: 5},
	{crowded, javaClient}:      {cpu: 5},
	{deepBrowse, javaClient}:   {rate: 100},
	{idle, ""}:                 {start: 10, memory: 3},
}

// artemisGoal is to be ahead on every row, and twice ahead on CPU.
var artemisGoal = goal{rate: 1, cpu: 2, p50: 1, p99: 1, start: 1, memory: 1}

// crowdedGoal is the share of its own churn rate that amqd keeps beside a crowd.
const crowdedGoal = 0.9

const (
	met     = "met"
	missed  = "missed"
	unknown = "not measured"
)

// A verdict compares one of amqd's figures with the same figure of another row.
type verdict struct {
	Workload  string  `json:"workload"`
	Client    string  `json:"client,omitempty"`
	Metric    metric  `json:"metric"`
	Against   string  `json:"against"`
	Advantage float64 `json:"advantage,omitempty"` // zero if either figure is missing
	Target    float64 `json:"target,omitempty"`
	Outcome   string  `json:"outcome,omitempty"` // empty without a target
}

func (rs *results) judge() []verdict {
	var verdicts []verdict
	for _, ours := range rs.Rows {
		if ours.Broker != amqd {
			continue
		}
		goals := map[string]goal{classic: classicGoals[[2]string{ours.Workload, ours.Client}], artemis: artemisGoal}
		for _, m := range ours.metrics() {
			for _, peer := range []string{classic, artemis} {
				if theirs := rs.find(ours.Workload, ours.Client, peer); theirs != nil {
					verdicts = append(verdicts, compare(ours, theirs, title(peer), m, goals[peer][m]))
				}
			}
		}
		if alone := rs.find(churn, goClient, amqd); alone != nil && ours == rs.find(crowded, goClient, amqd) {
			verdicts = append(verdicts, compare(ours, alone, "its own churn", rate, crowdedGoal))
		}
	}
	return verdicts
}

func compare(ours, theirs *row, against string, m metric, target float64) verdict {
	v := verdict{Workload: ours.Workload, Client: ours.Client, Metric: m, Against: against, Target: target}
	if ours.median(m) > 0 && theirs.median(m) > 0 {
		v.Advantage = m.advantage(ours.median(m), theirs.median(m))
	}
	switch {
	case target == 0:
	case !ours.faultless(): // speed with faults counts for nothing
		v.Outcome = missed
	case v.Advantage == 0:
		v.Outcome = unknown
	case v.Advantage >= target:
		v.Outcome = met
	default:
		v.Outcome = missed
	}
	return v
}
