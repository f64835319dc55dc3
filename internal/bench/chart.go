package main

import (
	"bytes"
	"html/template"
	"slices"
)

// The chart has a line for each workload and a panel for each metric. Workloads differ by
// orders of magnitude, so each group of bars has its own scale, and each bar its figure.
const (
	labelWidth  = 110
	panelWidth  = 260
	longestBar  = 165
	barPitch    = 15
	groupGap    = 14
	chartHeader = 66
)

var brokerColours = map[string]string{amqd: "#0072b2", classic: "#e69f00", artemis: "#8c8c8c"}

type drawing struct {
	Width, Height int
	Bars          []bar
	Texts         []text
}

type bar struct {
	X, Y, Width int
	Colour      string
}

type text struct {
	X, Y   int
	Weight string
	Text   string
}

var chartTemplate = template.Must(template.New("").Parse(
	`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {{.Width}} {{.Height}}" width="{{.Width}}" font-family="sans-serif" font-size="11" role="img">
<title>Rate and CPU of each broker under each workload</title>
<rect width="100%" height="100%" fill="#fff"/>
{{range .Bars}}<rect x="{{.X}}" y="{{.Y}}" width="{{.Width}}" height="12" fill="{{.Colour}}"/>
{{end}}{{range .Texts}}<text x="{{.X}}" y="{{.Y}}" dy="10" font-weight="{{.Weight}}" fill="#222">{{.Text}}</text>
{{end}}</svg>
`))

type panel struct {
	client  string
	metric  metric
	heading string
}

var panels = []panel{
	{javaClient, rate, "Rate, Java client (longer is better)"},
	{javaClient, cpu, "Broker's CPU each (shorter is better)"},
	{goClient, rate, "Rate, loadtest (longer is better)"},
}

func (rs *results) chart() ([]byte, error) {
	measured := rs.distinct(func(r *row) string { return r.Broker })
	brokers := slices.DeleteFunc([]string{amqd, classic, artemis}, func(b string) bool { return !slices.Contains(measured, b) })
	clients := rs.distinct(func(r *row) string { return r.Client })
	shown := slices.DeleteFunc(slices.Clone(panels), func(p panel) bool { return !slices.Contains(clients, p.client) })

	d := &drawing{Width: labelWidth + panelWidth*max(1, len(shown)), Height: chartHeader}
	for i, broker := range brokers {
		d.labelledBar(labelWidth+80*i, 12, 12, broker, title(broker))
	}
	for i, p := range shown {
		d.Texts = append(d.Texts, text{labelWidth + panelWidth*i, 40, "bold", p.heading})
	}
	for _, workload := range rs.distinct(func(r *row) string { return r.Workload }) {
		if workload == idle {
			continue
		}
		d.Texts = append(d.Texts, text{10, d.Height, "bold", workload})
		for i, p := range shown {
			var group []*row
			for _, broker := range brokers {
				group = append(group, rs.find(workload, p.client, broker))
			}
			d.group(labelWidth+panelWidth*i, d.Height, group, p.metric)
		}
		d.Height += barPitch*len(brokers) + groupGap
	}
	var svg bytes.Buffer
	err := chartTemplate.Execute(&svg, d)
	return svg.Bytes(), err
}

func (d *drawing) group(x, y int, rows []*row, m metric) {
	var most float64
	for _, r := range rows {
		most = max(most, r.median(m))
	}
	for i, r := range rows {
		switch value := r.median(m); {
		case r == nil:
		case value == 0:
			d.labelledBar(x, y+barPitch*i, 1, r.Broker, "no figure")
		default:
			d.labelledBar(x, y+barPitch*i, max(1, int(longestBar*value/most)), r.Broker, m.format(value))
		}
	}
}

func (d *drawing) labelledBar(x, y, width int, broker, label string) {
	d.Bars = append(d.Bars, bar{x, y, width, brokerColours[broker]})
	d.Texts = append(d.Texts, text{x + width + 5, y, "normal", label})
}
