package main

// A goal is the advantage that amqd aims at in each metric of one row.
type goal map[metric]float64

// classicGoals are by workload and client.
var classicGoals = map[[2]string]goal{
	{"transient", javaClient}:  {cpu: 5, rate: 2.5, peak: 5},
	{"transient", goClient}:    {rate: 5},
	{"persistent", javaClient}: {cpu: 6, rate: 4},
	{"persistent", goClient}:   {rate: 3},
	{"fanout", javaClient}:     {cpu: 8, rate: 2.5},
	{"fanout", goClient}:       {rate: 5},
	{"round-trip", javaClient}: {p50: 1.5, p99: 2},
	{stomp, goClient}:          {cpu: 3},
	{mqtt, goClient}:           {cpu: 3},
	{churn, javaClient}:        {cpu: 5, rate: 2},
	{churn, goClient}:          {rate: 5},
	{crowded, javaClient}:      {cpu: 5},
	{deepBrowse, javaClient}:   {rate: 200},
	{idle, ""}:                 {start: 30, memory: 3},
}

// bridgedGoals replace those of the Java client when churn runs on two bridged brokers.
var bridgedGoals = map[string]goal{churn: {cpu: 15, rate: 5}, crowded: {cpu: 15}}

// javaWorkloadGoal is against Classic, on each of javaWorkloads.
var javaWorkloadGoal = goal{cpu: 3}

// natsGoals are the workloads that nats-server plays. amqd may take twice its CPU on one, and 1.5 times on the other.
var natsGoals = map[string]goal{"transient": {cpu: 1 / 2.0}, "fanout": {cpu: 1 / 1.5}}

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
		goals := map[string]goal{classic: rs.classicGoal(ours), artemis: artemisGoal}
		for _, m := range ours.metrics() {
			for _, peer := range []string{classic, artemis} {
				if theirs := rs.find(ours.Workload, ours.Client, peer); theirs != nil {
					verdicts = append(verdicts, compare(ours, theirs, title(peer), m, goals[peer][m]))
				}
			}
			if ceiling := rs.find(ours.Workload, natsClient, nats); ceiling != nil && ours.Client == goClient {
				verdicts = append(verdicts, compare(ours, ceiling, title(nats), m, natsGoals[ours.Workload][m]))
			}
		}
		if alone := rs.find(churn, goClient, amqd); alone != nil && ours == rs.find(crowded, goClient, amqd) {
			verdicts = append(verdicts, compare(ours, alone, "its own churn", rate, crowdedGoal))
		}
	}
	return verdicts
}

func (rs *results) classicGoal(r *row) goal {
	if _, ok := javaWorkloads[r.Workload]; ok {
		return javaWorkloadGoal
	}
	if g, ok := bridgedGoals[r.Workload]; ok && rs.Bridged && r.Client == javaClient {
		return g
	}
	return classicGoals[[2]string{r.Workload, r.Client}]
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
