package admin

import (
	"context"
	"encoding/xml"
	"net/http"

	"github.com/amqd/amqd/internal/admin/api"
	"github.com/amqd/amqd/internal/admin/service"
	"github.com/amqd/amqd/openwire"
)

// The pages of Classic's console that Telegraf and Datadog read.

type xmlPage struct {
	XMLName     xml.Name
	Queues      []xmlDestination `xml:"queue"`
	Topics      []xmlDestination `xml:"topic"`
	Subscribers []xmlSubscriber  `xml:"subscriber"`
}

type xmlDestination struct {
	Name  string              `xml:"name,attr"`
	Stats xmlDestinationStats `xml:"stats"`
}

type xmlDestinationStats struct {
	Size      int64 `xml:"size,attr"`
	Consumers int   `xml:"consumerCount,attr"`
	Enqueued  int64 `xml:"enqueueCount,attr"`
	Dequeued  int64 `xml:"dequeueCount,attr"`
}

type xmlSubscriber struct {
	ClientID     string             `xml:"clientId,attr"`
	Name         string             `xml:"subscriptionName,attr"`
	ConnectionID string             `xml:"connectionId,attr"`
	Topic        string             `xml:"destinationName,attr"`
	Selector     string             `xml:"selector,attr"`
	Active       string             `xml:"active,attr"`
	Stats        xmlSubscriberStats `xml:"stats"`
}

type xmlSubscriberStats struct {
	Pending    int64 `xml:"pendingQueueSize,attr"`
	InFlight   int64 `xml:"dispatchedQueueSize,attr"`
	Dispatched int64 `xml:"dispatchedCounter,attr"`
	Enqueued   int64 `xml:"enqueueCounter,attr"`
	Dequeued   int64 `xml:"dequeueCounter,attr"`
}

func (s *Server) serveXML(w http.ResponseWriter, r *http.Request) {
	inst, err := s.node.Active()
	if err != nil {
		api.WriteError(w, err)
		return
	}
	var page xmlPage
	switch r.PathValue("page") {
	case "queues.jsp":
		page = xmlPage{XMLName: xml.Name{Local: "queues"}, Queues: xmlDestinations(inst, openwire.KindQueue, "")}
	case "topics.jsp": // Classic's stray space is in the tags of everybody's dashboards
		page = xmlPage{XMLName: xml.Name{Local: "topics"}, Topics: xmlDestinations(inst, openwire.KindTopic, " ")}
	case "subscribers.jsp":
		page = xmlPage{XMLName: xml.Name{Local: "subscribers"}, Subscribers: xmlSubscribers(r.Context(), inst)}
	default:
		api.Refuse(w, http.StatusNotFound, "the pages here are queues.jsp, topics.jsp and subscribers.jsp")
		return
	}
	w.Header().Set("Content-Type", "text/xml; charset=utf-8")
	encoder := xml.NewEncoder(w)
	encoder.Indent("", " ")
	_ = encoder.Encode(page) // the client has gone
}

func xmlDestinations(inst *service.Instance, kind openwire.DestinationKind, suffix string) (all []xmlDestination) {
	for _, s := range inst.Stats() {
		if s.Destination.Kind == kind {
			all = append(all, xmlDestination{
				s.Destination.Name + suffix,
				xmlDestinationStats{service.QueueSize(&s), s.Consumers, s.Enqueued, service.DequeueCount(&s)},
			})
		}
	}
	return all
}

func xmlSubscribers(ctx context.Context, inst *service.Instance) (all []xmlSubscriber) {
	for _, s := range inst.Subscriptions(ctx) {
		active, connection := "no", "NOTSET"
		if s.Active {
			active, connection = "yes", s.ConnectionID
		}
		stats := xmlSubscriberStats{s.Pending, s.InFlight, s.Dequeued + s.InFlight, s.Enqueued, s.Dequeued}
		all = append(all, xmlSubscriber{s.ClientID, s.Name, connection, s.Topic, s.Selector, active, stats})
	}
	return all
}
