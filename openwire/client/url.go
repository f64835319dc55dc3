package client

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/amqd/amqd/internal/uri"
	"github.com/amqd/amqd/openwire"
)

// listTimeout is how long a frozen broker keeps a client from the next in its list.
const listTimeout = 5 * time.Second

// settings are the Options, together with what a URL says.
type settings struct {
	Options
	brokers []endpoint
	redial  *redial // nil unless the URL is a list

	queuePrefetch, topicPrefetch, durablePrefetch, browserPrefetch int
	exclusive, retroactive                                         bool
	maxRedeliveries                                                int // negative: no limit
	sendTimeout, closeTimeout                                      time.Duration
}

// An endpoint is one broker, and how to connect to it.
type endpoint struct {
	address string
	tls     *tls.Config
	format  openwire.Format
	timeout time.Duration // to connect and shake hands; zero is none
}

// redial holds the options of the failover transport.
type redial struct {
	initialDelay, maxDelay    time.Duration
	multiplier                float64
	exponential               bool
	attempts, startupAttempts int // rounds through the list; negative: no limit
	randomize, priorityBackup bool
	priorityURIs              string
	timeout                   time.Duration // of a call that waits for a broker; zero is none
}

func newSettings(o Options) settings {
	o.Format = cmp.Or(o.Format, openwire.DefaultFormat())
	return settings{
		Options:       o,
		queuePrefetch: 1000, topicPrefetch: 1000, durablePrefetch: 1000, browserPrefetch: 500,
		maxRedeliveries: -1, closeTimeout: 5 * time.Second,
	}
}

// parseURL never quotes a value in its errors, since that may be a password.
func parseURL(text string, o Options) (settings, error) {
	u, err := uri.ParseClient(text)
	if err != nil {
		return settings{}, err
	}
	s := newSettings(o)
	r := &redial{
		initialDelay: 10 * time.Millisecond, maxDelay: 30 * time.Second, multiplier: 2, exponential: true,
		attempts: -1, startupAttempts: -1, randomize: true,
	}
	if u.Members != nil {
		s.redial = r
	}
	for _, broker := range u.Brokers() {
		options := maps.Clone(broker.Options)
		for name, value := range u.Options {
			options[strings.TrimPrefix(name, "nested.")] = value
		}
		if err := s.addBroker(broker, r, options); err != nil {
			return settings{}, err
		}
	}
	s.ClientID = cmp.Or(o.ClientID, s.ClientID)
	if o.User != "" || o.Password != "" {
		s.User, s.Password = o.User, o.Password
	}
	return s, nil
}

func (s *settings) addBroker(broker uri.URI, r *redial, options map[string]string) error {
	e := endpoint{address: broker.Address, format: s.Format}
	if s.redial != nil {
		e.timeout = listTimeout
	}
	secure := tlsOptions{verifyHostName: true}
	monitored, limited := true, true
	err := applyOptions(options, map[string][]any{
		"initialReconnectDelay":       {&r.initialDelay},
		"maxReconnectDelay":           {&r.maxDelay},
		"useExponentialBackOff":       {&r.exponential},
		"backOffMultiplier":           {&r.multiplier},
		"reconnectDelayExponent":      {&r.multiplier},
		"maxReconnectAttempts":        {&r.attempts},
		"startupMaxReconnectAttempts": {&r.startupAttempts},
		"randomize":                   {&r.randomize},
		"priorityBackup":              {&r.priorityBackup},
		"priorityURIs":                {&r.priorityURIs},
		"timeout":                     {&r.timeout},

		"connectionTimeout":          {&e.timeout},
		"useInactivityMonitor":       {&monitored},
		"verifyHostName":             {&secure.verifyHostName},
		"socket.verifyHostName":      {&secure.verifyHostName},
		"socket.enabledProtocols":    {&secure.protocols},
		"socket.enabledCipherSuites": {&secure.cipherSuites},

		"wireFormat.version":                          {&e.format.Version},
		"wireFormat.tightEncodingEnabled":             {&e.format.Tight},
		"wireFormat.cacheEnabled":                     {&e.format.Cache},
		"wireFormat.cacheSize":                        {&e.format.CacheSize},
		"wireFormat.stackTraceEnabled":                {&e.format.StackTrace},
		"wireFormat.tcpNoDelayEnabled":                {&e.format.TCPNoDelay},
		"wireFormat.maxFrameSize":                     {&e.format.MaxFrameSize},
		"wireFormat.maxFrameSizeEnabled":              {&limited},
		"wireFormat.maxInactivityDuration":            {&e.format.MaxInactivity},
		"wireFormat.maxInactivityDurationInitalDelay": {&e.format.InitialDelay}, // Classic's spelling

		"jms.clientID":                             {&s.ClientID},
		"jms.userName":                             {&s.User},
		"jms.password":                             {&s.Password},
		"jms.sendTimeout":                          {&s.sendTimeout},
		"jms.closeTimeout":                         {&s.closeTimeout},
		"jms.exclusiveConsumer":                    {&s.exclusive},
		"jms.useRetroactiveConsumer":               {&s.retroactive},
		"jms.redeliveryPolicy.maximumRedeliveries": {&s.maxRedeliveries},
		"jms.prefetchPolicy.all":                   {&s.queuePrefetch, &s.topicPrefetch, &s.durablePrefetch, &s.browserPrefetch},
		"jms.prefetchPolicy.queuePrefetch":         {&s.queuePrefetch},
		"jms.prefetchPolicy.topicPrefetch":         {&s.topicPrefetch},
		"jms.prefetchPolicy.durableTopicPrefetch":  {&s.durablePrefetch},
		"jms.prefetchPolicy.queueBrowserPrefetch":  {&s.browserPrefetch},
	})
	if err != nil {
		return err
	}
	if min(s.queuePrefetch, s.topicPrefetch, s.durablePrefetch, s.browserPrefetch) < 0 {
		return errors.New("option jms.prefetchPolicy: a prefetch cannot be negative")
	}
	if !monitored {
		e.format.MaxInactivity = 0
	}
	if !limited {
		e.format.MaxFrameSize = 0
	}
	if broker.Scheme == "ssl" || s.TLS != nil {
		e.tls, err = secure.config(s.TLS, e.address)
	}
	s.brokers = append(s.brokers, e)
	return err
}

// unneededOptions are Java's that tune what this client does not have, or does in one way only.
var unneededOptions = strings.Fields(`
	backup backupPoolSize maxCacheSize rebalanceUpdateURIs reconnectDelay reconnectSupported trackMessages
	trackTransactionProducers updateURIsSupported updateURIsURL warnAfterReconnectAttempts

	closeAsync connectAttemptTimeout daemon diffServ dynamicManagement ioBufferSize jmxPort keepAlive keepAliveResponseRequired
	logWriterName minmumWireFormatVersion soLinger soTimeout soWriteTimeout socketBufferSize startLogging tcpNoDelay threadName
	trace typeOfService useKeepAlive useLocalHost
	socket.keepAlive socket.receiveBufferSize socket.sendBufferSize socket.soLinger socket.soTimeout socket.tcpNoDelay
	wireFormat.host wireFormat.includePlatformDetails wireFormat.sizePrefixDisabled

	jms.alwaysSessionAsync jms.alwaysSyncSend jms.auditDepth jms.auditMaximumProducerNumber jms.checkForDuplicates jms.clientIDPrefix
	jms.connectionIDPrefix jms.connectResponseTimeout jms.consumerExpiryCheckEnabled jms.consumerFailoverRedeliveryWaitPeriod
	jms.copyMessageOnSend jms.disableTimeStampsByDefault jms.dispatchAsync jms.maxInflatedDataSizeRatio jms.maxThreadPoolSize
	jms.messagePrioritySupported jms.nestedMapAndListEnabled jms.nonBlockingRedelivery jms.objectMessageSerializationDefered
	jms.optimizeAcknowledge jms.optimizeAcknowledgeTimeOut jms.optimizedAckScheduledAckInterval jms.optimizedMessageDispatch
	jms.producerWindowSize jms.requestTimeout jms.rmIdFromConnectionId jms.sendAcksAsync jms.statsEnabled jms.strictCompliance
	jms.transactedIndividualAck jms.trustAllPackages jms.trustedPackages jms.useAsyncSend jms.useCompression jms.useDedicatedTaskRunner
	jms.useVirtualThreadTaskRunner jms.warnAboutUnstartedConnectionTimeout jms.watchTopicAdvisories jms.xaAckMode
	jms.prefetchPolicy.maximumPendingMessageLimit jms.prefetchPolicy.optimizeDurableTopicPrefetch
	jms.redeliveryPolicy.backOffMultiplier jms.redeliveryPolicy.collisionAvoidancePercent jms.redeliveryPolicy.initialRedeliveryDelay
	jms.redeliveryPolicy.maximumRedeliveryDelay jms.redeliveryPolicy.preDispatchCheck jms.redeliveryPolicy.redeliveryDelay
	jms.redeliveryPolicy.useCollisionAvoidance jms.redeliveryPolicy.useExponentialBackOff
	jms.blobTransferPolicy.brokerUploadUrl jms.blobTransferPolicy.bufferSize jms.blobTransferPolicy.defaultUploadUrl
	jms.blobTransferPolicy.uploadUrl`)

// applyOptions stores each option in the variables that targets names for it. The order
// of the names puts prefetchPolicy.all before the others.
func applyOptions(options map[string]string, targets map[string][]any) error {
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if targets[name] == nil && !slices.Contains(unneededOptions, name) {
			return fmt.Errorf("option %.80q is unknown; check its spelling and case", name)
		}
		for _, target := range targets[name] {
			if want := parseOption(options[name], target); want != "" {
				return fmt.Errorf("option %s: want %s", name, want)
			}
		}
	}
	return nil
}

// parseOption returns what it wants in place of text, or "" once it has stored it.
func parseOption(text string, target any) (want string) {
	var err error
	var n int64
	switch target := target.(type) {
	case *string:
		*target = text
	case *bool:
		want = "true or false"
		*target, err = strconv.ParseBool(text)
	case *float64:
		want = "a number"
		*target, err = strconv.ParseFloat(text, 64)
	case *int64:
		want = "a whole number"
		*target, err = strconv.ParseInt(text, 10, 64)
	case *int:
		want = "a whole number, up to 2147483647"
		n, err = strconv.ParseInt(text, 10, 32)
		*target = int(n)
	case *time.Duration:
		const century = 100 * 365 * 24 * 3600 * 1000 // Long.MAX_VALUE would overflow
		want = "a number of milliseconds"
		n, err = strconv.ParseInt(text, 10, 64)
		*target = time.Duration(min(max(n, 0), century)) * time.Millisecond
	}
	if err == nil {
		return ""
	}
	return want
}

// tlsOptions are what a URL says of TLS.
type tlsOptions struct {
	verifyHostName          bool
	protocols, cipherSuites string // with commas
}

func (o tlsOptions) config(base *tls.Config, address string) (*tls.Config, error) {
	c := cmp.Or(base, new(tls.Config)).Clone()
	host, _, _ := net.SplitHostPort(address) // ParseClient has seen it
	c.ServerName = cmp.Or(c.ServerName, host)
	if o.protocols != "" {
		twelve, thirteen := strings.Contains(o.protocols, "TLSv1.2"), strings.Contains(o.protocols, "TLSv1.3")
		switch {
		case !twelve && !thirteen:
			return nil, errors.New("option socket.enabledProtocols: want TLSv1.2, TLSv1.3 or both")
		case !twelve:
			c.MinVersion = tls.VersionTLS13
		case !thirteen:
			c.MaxVersion = tls.VersionTLS12
		}
	}
	if o.cipherSuites != "" {
		c.CipherSuites = nil
		for _, suite := range tls.CipherSuites() {
			if slices.Contains(strings.Split(o.cipherSuites, ","), suite.Name) {
				c.CipherSuites = append(c.CipherSuites, suite.ID)
			}
		}
		if c.CipherSuites == nil {
			return nil, errors.New("option socket.enabledCipherSuites: Go has none of them")
		}
	}
	if !o.verifyHostName && !c.InsecureSkipVerify {
		verifyChainOnly(c)
	}
	return c, nil
}

// verifyChainOnly has c accept a trusted certificate of any name.
func verifyChainOnly(c *tls.Config) {
	further := c.VerifyConnection
	c.InsecureSkipVerify = true // VerifyConnection takes its place
	c.VerifyConnection = func(state tls.ConnectionState) (err error) {
		options := x509.VerifyOptions{Roots: c.RootCAs, Intermediates: x509.NewCertPool()}
		for _, signer := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(signer)
		}
		if state.VerifiedChains, err = state.PeerCertificates[0].Verify(options); err != nil || further == nil {
			return err
		}
		return further(state)
	}
}
