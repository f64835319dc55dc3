package xbean

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/amqd/amqd/internal/config/internal/tree"
)

var brokerRule = &rule{
	attrs: attrs{
		"brokerName":                        to("name", trimmed),
		"brokerId":                          to("id", trimmed),
		"useLocalHostBrokerName":            noted("name", boolean),
		"dataDirectory":                     noted("data", directory),
		"dataDirectoryFile":                 noted("data", directory),
		"persistent":                        to("memory", negated),
		"advisorySupport":                   to("advisories.enabled", boolean),
		"anonymousProducerAdvisorySupport":  to("advisories.anonymous_producers", boolean),
		"useVirtualDestSubs":                to("advisories.virtual_consumers", boolean),
		"useVirtualDestSubsOnCreation":      to("advisories.virtual_consumers_on_creation", boolean),
		"allowTempAutoCreationOnSend":       to("create_temp_on_send", boolean),
		"offlineDurableSubscriberTimeout":   to("abandoned_subscription_timeout", millis),
		"maxSchedulerRepeatAllowed":         to("limits.scheduled_repeat", whole),
		"populateJMSXUserID":                to("security.populate_user_id", boolean),
		"useVirtualTopics":                  noted("virtual_topics", boolean),
		"useMirroredQueues":                 noted("mirror", boolean),
		"schedulePeriodForDestinationPurge": noted("remove_when_idle", positive),

		"schedulerSupport": unless("true",
			leftOut("amqd's scheduler is always on, so a message that asks for a delay gets it")),
		"deleteAllMessagesOnStartup": to("delete_on_start", boolean),
		"rejectDurableConsumers":     to("reject_durable", boolean),
		"useTempMirroredQueues":      noted("mirror.temporary", boolean),
		"keepDurableSubsActive":      to("offline_persistent_only", negated),
		"maxUncommittedCount":        to("limits.transaction_sends", positive),

		"rollbackOnlyOnAsyncException": unless("true",
			leftOut("a transaction in which a send has failed never commits without it")),
		"splitSystemUsageForProducersConsumers": unless("false", leftOut(oneMemoryLimit)),

		"maxInflatedDataSize": unless("67108864",
			leftOut("the limit on a compressed body that amqd inflates, as for a STOMP client, is fixed at 64 MiB")),

		"useAuthenticatedPrincipalForJMSXUserID": unless("true",
			leftOut("JMSXUserID is always the login that amqd checked, never a name that a guest claims")),
	},
	tuning: `adjustUsageLimits brokerContext brokerObjectName cacheTempDestinations
		consumerSystemUsagePortion dedicatedTaskRunner diskUsageCheckRegrowThreshold enableStatistics
		enableMessageExpirationOnActiveDurableSubs ioExceptionHandler maxPurgedDestinationsPerSweep
		mbeanInvocationTimeout monitorConnectionSplits networkConnectorStartAsync offlineDurableSubscriberTaskSchedule
		passiveSlave persistenceTaskRunnerFactory persistenceThreadPriority populateUserNameInMBeans
		producerSystemUsagePortion restartAllowed schedulePeriodForDiskUsageCheck
		schedulerDirectory schedulerDirectoryFile shutdownOnMasterFailure shutdownOnSlaveFailure
		start startAsync storeOpenWireVersion systemExitOnShutdown
		systemExitOnShutdownExitCode taskRunnerFactory taskRunnerPriority tempDataStore timeBeforePurgeTempDestinations
		tmpDataDirectory useJmx useLoggingForShutdownErrors useShutdownHook virtualThreadTaskRunner vmConnectorURI
		waitForSlave waitForSlaveTimeout destroyApplicationContextOnStop destroyApplicationContextOnShutdown supportFailOver`,
	holds: rules{
		"destinationPolicy":       wrapper(rules{"policyMap": policyMap}),
		"destinations":            destinationList("create"),
		"destinationInterceptors": interceptors,
		"transportConnectors":     wrapper(rules{"transportConnector": transportConnector}),
		"transportConnectorURIs":  uriList(transportConnector),
		"networkConnectors":       networkConnectors,
		"networkConnectorURIs":    uriList(networkConnector),
		"plugins":                 plugins,
		"sslContext":              sslContext,
		"systemUsage":             systemUsage,
		"producerSystemUsage":     judged(leftOut(oneMemoryLimit)),
		"consumerSystemUsage":     judged(leftOut(oneMemoryLimit)),
		"persistenceAdapter":      persistenceAdapter,
		"managementContext":       managementContext,
		"shutdownHooks":           {others: leftOut("amqd runs no Java, so this is left out")},
		"services":                {others: leftOut("amqd runs no Java, so this is left out")},
		"proxyConnectors":         judged(leftOut("amqd has no proxy")),

		"persistenceFactory":         judged(blocking(otherStore)),
		"jobSchedulerStore":          judged(blocking(otherStore)),
		"jmsBridgeConnectors":        judged(blocking("amqd has no JMS bridge; run it in a process of its own, as a client")),
		"masterConnector":            judged(blocking("amqd has no pure master and slave")),
		"messageAuthorizationPolicy": judged(blocking(javaGuard)),
	},
	then: func(r *reader, e *element, root *tree.Node) {
		if host, err := os.Hostname(); err == nil && note(root, "useLocalHostBrokerName", "") == "true" {
			root.Set("name", host, e.at)
		}
		root.Make("listeners", tree.List, e.at) // a broker without connectors opens none
		r.dataDirectory(e, root)
		r.defaultInterceptors(e, root)
		if mirror := root.Get("mirror"); mirror != nil && note(root, "useTempMirroredQueues", "") == "true" {
			root.Set("mirror.temporary", "true", mirror.Source)
		}
		r.systemKeyStores(root)
		r.directoryKeyStores(root)
		r.onlineRevocation(root)
		r.finishGuards(root)
		r.finishPolicies(root)
	},
}

const (
	otherStore     = "amqd has only its own store, and cannot read this one; bring its messages over with amqd migrate, as docs/cut-over.md shows"
	oneMemoryLimit = "amqd has one set of limits for producers and consumers, that of systemUsage"
	javaGuard      = "amqd runs no Java, so it cannot make this check"
)

func trimmed(_ *reader, text string) (string, error) { return text, nil }

var managementContext = repeated("managementContext", &rule{
	attrs: attrs{"createConnector": unless("false", leftOut("amqd has no JMX port; use Jolokia or /metrics on the HTTP port"))},
	tuning: `allowRemoteAddressInMBeanNames brokerName connectorHost connectorPath connectorPort createMBeanServer
		environment findTigerMbeanServer jmxDomainName MBeanServer rmiServerPort server suppressMBean useMBeanServer`,
})

const usageTuning = "name percentUsage percentUsageMinDelta pollingTime portion usage usagePortion executor limiter parent store"

var systemUsage = repeated("systemUsage", &rule{
	attrs: attrs{
		"sendFailIfNoSpace":             to("limits.fail_if_no_space", boolean),
		"sendFailIfNoSpaceAfterTimeout": to("limits.fail_if_no_space_after", millis),
	},
	tuning: "checkLimitsLogLevel name sendFailIfNoSpaceExplicitySet executor parent",
	holds: rules{
		"memoryUsage": repeated("memoryUsage", &rule{
			attrs:  attrs{"limit": to("limits.memory", size), "percentOfJvmHeap": to("limits.memory", shareOfHeap)},
			tuning: usageTuning + " total",
		}),
		"jobSchedulerUsage": judged(leftOut("scheduled messages have no limit of their own, and count against that of storeUsage")),
		"storeUsage":        diskUsage("storeUsage", "limits.store"),
		"tempUsage":         diskUsage("tempUsage", "limits.spill"),
	},
})

func diskUsage(name, path string) *rule {
	return repeated(name, &rule{
		tuning: usageTuning,
		attrs:  attrs{"limit": to(path, size), "percentLimit": to(path+"_percent", positive), "total": noted(path, positive)},
		then: func(_ *reader, e *element, root *tree.Node) {
			total, _ := strconv.ParseInt(note(root, "total", ""), 10, 64) // stands for the size of the disk
			share, _ := strconv.ParseInt(root.Value(path+"_percent"), 10, 64)
			root.Delete(notePrefix + "total")
			if total > 0 && share > 0 && share <= 100 {
				root.Set(path, strconv.FormatInt(max(total/100*share, 1), 10), e.at)
				root.Set(path+"_percent", "0", e.at)
			}
		},
	})
}

var kahaDB = &rule{
	attrs: attrs{
		"directory": noted("data", directory),
		"useLock":   unless("true", leftOut("amqd always locks its data directory")),

		"purgeRecoveredXATransactions":        to("recovered_xa", either("rollback", "")),
		"purgeRecoveredXATransactionStrategy": to("recovered_xa", recoveredXA),
	},
	tuning: `archiveCorruptedIndex archiveDataLogs brokerName checkForCorruptJournalFiles checkForCorruption
		checkpointInterval checksumJournalFiles cleanupInterval cleanupOnStop compactAcksAfterNoGC
		compactAcksIgnoresStoreGrowth concurrentStoreAndDispatchQueues concurrentStoreAndDispatchTopics dataFileFactory
		databaseLockedWaitDelay directoryArchive enableAckCompaction enableIndexDiskSyncs enableIndexPageCaching
		enableIndexRecoveryFile enableIndexWriteAsync enableJournalDiskSyncs enableSubscriptionStatistics
		failoverProducersAuditDepth filteredPersistenceAdapters forceRecoverIndex ignoreMissingJournalfiles indexCacheSize
		indexDirectory indexLFUEvictionFactor indexWriteBatchSize journalCleanupInterval journalDiskSyncInterval
		journalDiskSyncStrategy journalMaxFileLength journalMaxWriteBatchSize journalWriteBatchSize lockKeepAlivePeriod
		maxAsyncJobs maxFailoverProducersToTrack preallocationScope preallocationStrategy
		scheduledThreadPoolExecutor stopOnError
		transactionIdTransformer useIndexLFRUEviction`,
	holds: rules{"locker": {
		tuning: "shared-file-locker",
		others: blocking("amqd elects the active broker by a file lock in its data directory, and in no other way"),
	}},
}

var persistenceAdapter = &rule{
	holds: rules{
		"kahaDB":  kahaDB,
		"mKahaDB": kahaDB,
		"memoryPersistenceAdapter": {
			implies: map[string]string{"memory": "true"},
			tuning:  "brokerName createTransactionStore directory useExternalMessageReferences",
		},
	},
	others: blocking(otherStore),
}

// dataDirectory puts the store beside KahaDB's files, since that may be all that a standby pair shares.
func (r *reader) dataDirectory(broker *element, root *tree.Node) {
	at, dir := broker.at, "activemq-data"
	given := cmp.Or(root.Get(notePrefix+"directory"),
		root.Get(notePrefix+"dataDirectory"), root.Get(notePrefix+"dataDirectoryFile"))
	if given != nil {
		at, dir = given.Source, given.Text
	}
	root.Set("data", filepath.Join(dir, "amqd"), at)
	for _, kaha := range []string{dir, filepath.Join(dir, cmp.Or(root.Value("name"), "localhost"), "KahaDB")} {
		if holdsJournal(kaha, 1) {
			r.report.Add(tree.Warning, at, "%s holds KahaDB files, which amqd neither reads nor changes; "+
				"to bring their messages over, run amqd migrate as docs/cut-over.md shows", kaha)
		}
	}
}

// holdsJournal looks for KahaDB's journal in dir, and so many levels below it, where mKahaDB keeps its own.
func holdsJournal(dir string, levels int) bool {
	entries, _ := os.ReadDir(dir) // none, if it cannot be read
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		journal, _ := filepath.Match("db-*.log", entry.Name())
		return journal || levels > 0 && entry.IsDir() && holdsJournal(filepath.Join(dir, entry.Name()), levels-1)
	})
}
