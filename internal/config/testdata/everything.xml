<?xml version="1.0" encoding="UTF-8"?>
<!-- Says the same as everything.yaml. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <bean id="parked" class="org.apache.activemq.broker.region.policy.SharedDeadLetterStrategy">
    <property name="processExpired" value="false"/>
    <property name="deadLetterQueue">
      <bean class="org.apache.activemq.command.ActiveMQTopic"><property name="physicalName" value="café"/></bean>
    </property>
  </bean>

  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="${site:east}" brokerId="b1" dataDirectory="/srv/mq"
          advisorySupport="false" anonymousProducerAdvisorySupport="true" useVirtualDestSubs="true"
          allowTempAutoCreationOnSend="true" offlineDurableSubscriberTimeout="86400000" populateJMSXUserID="true"
          maxSchedulerRepeatAllowed="50" schedulePeriodForDestinationPurge="1000" useJmx="false">
    <destinations><queue physicalName="a,b"/><topic name="news"/></destinations>
    <destinationPolicy><policyMap><policyEntries>
      <policyEntry queue="orders.>" memoryLimit="64 MB" producerFlowControl="false" prioritizedMessages="true"
                   queuePrefetch="0" expireMessagesPeriod="0" persistJMSRedelivered="false" enableAudit="false"
                   gcInactiveDestinations="true" inactiveTimoutBeforeGC="5000" advisoryWhenFull="true">
        <deadLetterStrategy><individualDeadLetterStrategy queueSuffix=".dead" topicPrefix="unused." expiration="60000"/></deadLetterStrategy>
        <pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy>
        <slowConsumerStrategy><abortSlowAckConsumerStrategy maxSlowDuration="-1" maxSlowCount="3" abortConnection="true"/></slowConsumerStrategy>
        <networkBridgeFilterFactory><conditionalNetworkBridgeFilterFactory replayWhenNoConsumers="true" replayDelay="500"/></networkBridgeFilterFactory>
      </policyEntry>
      <policyEntry deadLetterStrategy="#parked">
        <destination><topic physicalName="prices.*"/></destination>
        <pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy>
        <messageEvictionStrategy><uniquePropertyMessageEvictionStrategy propertyName="symbol"/></messageEvictionStrategy>
        <pendingMessageLimitStrategy><constantPendingMessageLimitStrategy limit="0"/></pendingMessageLimitStrategy>
        <subscriptionRecoveryPolicy><lastImageSubscriptionRecoveryPolicy/></subscriptionRecoveryPolicy>
      </policyEntry>
    </policyEntries></policyMap></destinationPolicy>
    <destinationInterceptors>
      <mirroredQueue prefix="" postfix=".tap"/>
      <virtualDestinationInterceptor><virtualDestinations>
        <virtualTopic name="events.>" prefix="sub.*." selectorAware="true"/>
        <compositeQueue name="in" forwardOnly="false">
          <forwardTo><topic physicalName="seen"/><filteredDestination queue="big" selector="size &gt; 9"/></forwardTo>
        </compositeQueue>
      </virtualDestinations></virtualDestinationInterceptor>
    </destinationInterceptors>
    <networkConnectors>
      <networkConnector name="west" uri="static:(ssl://west.invalid:61617)" duplex="true" messageTTL="-1" consumerTTL="3"
                        userName="bridge" password="s3cret" conduitSubscriptions="false" consumerPriorityBase="-2">
        <excludedDestinations><topic physicalName="local.>"/></excludedDestinations>
        <staticallyIncludedDestinations><queue physicalName="audit"/></staticallyIncludedDestinations>
      </networkConnector>
    </networkConnectors>
    <persistenceAdapter><kahaDB directory="/shared/kahadb" journalMaxFileLength="32mb"/></persistenceAdapter>
    <plugins>
      <statisticsBrokerPlugin/>
      <timeStampingBrokerPlugin ttlCeiling="3600000" futureOnly="true"/>
      <forcePersistencyModeBrokerPlugin/>
      <simpleAuthenticationPlugin anonymousAccessAllowed="true" anonymousGroup="guests">
        <users><authenticationUser username="ann" password=" 007" groups="shop, admins"/></users>
      </simpleAuthenticationPlugin>
      <authorizationPlugin><map><authorizationMap>
        <authorizationEntries><authorizationEntry queue="orders.>" read="shop" write="shop,guests"/></authorizationEntries>
        <defaultEntry><authorizationEntry admin="admins"/></defaultEntry>
        <tempDestinationAuthorizationEntry><tempDestinationAuthorizationEntry read="shop"/></tempDestinationAuthorizationEntry>
      </authorizationMap></map></authorizationPlugin>
    </plugins>
    <sslContext><sslContext keyStore="file:/keys/broker.ks" keyStorePassword="s3cret" trustStore="/keys/broker.ts"/></sslContext>
    <systemUsage><systemUsage sendFailIfNoSpaceAfterTimeout="3000">
      <memoryUsage><memoryUsage limit="128mb"/></memoryUsage>
      <storeUsage><storeUsage limit="0"/></storeUsage>
      <tempUsage><tempUsage limit="1 G"/></tempUsage>
    </systemUsage></systemUsage>
    <transportConnectors>
      <transportConnector name="plain" uri="nio://127.0.0.1:61616?maximumConnections=10&amp;wireFormat.maxFrameSize=1048576&amp;wireFormat.maxInactivityDuration=0"
                          updateClusterClients="true" allowLinkStealing="true"/>
      <transportConnector name="both" uri="auto+nio+ssl://[::1]:61617?transport.needClientAuth=true&amp;wantClientAuth=true&amp;transport.enabledProtocols=TLSv1.3"/>
      <transportConnector name="web" uri="ws://127.0.0.1:61614?transport.defaultHeartBeat=5000,0&amp;transport.hbGracePeriodMultiplier=1.5"/>
    </transportConnectors>
  </broker>
</beans>
