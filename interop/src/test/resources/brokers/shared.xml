<!-- The broker that most tests share. The first segment of a destination's name chooses its policy. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="shared" dataDirectory="{{data}}"
          useJmx="false" schedulerSupport="true" schedulePeriodForDestinationPurge="500">

    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}?wireFormat.maxFrameSize=10485760"/>
    </transportConnectors>

    <destinations>
      <queue physicalName="startup.queue"/>
      <topic physicalName="startup.topic"/>
    </destinations>

    <destinationPolicy>
      <policyMap>
        <policyEntries>
          <!-- Dispatch -->
          <policyEntry queue="prioritized.>" prioritizedMessages="true"/>
          <policyEntry queue="prioritized.small.>" prioritizedMessages="true" memoryLimit="256kb" producerFlowControl="false"/>
          <policyEntry topic="prioritized.>" prioritizedMessages="true"/>
          <policyEntry queue="exclusive.>" allConsumersExclusiveByDefault="true"/>
          <policyEntry queue="strict.>" strictOrderDispatch="true"/>
          <policyEntry topic="strict.>">
            <dispatchPolicy><strictOrderDispatchPolicy/></dispatchPolicy>
          </policyEntry>
          <policyEntry queue="egalitarian.>" useConsumerPriority="false"/>
          <policyEntry queue="prefetch3.>" queuePrefetch="3"/>
          <policyEntry topic="prefetch3.>" topicPrefetch="3" durableTopicPrefetch="3"/>

          <!-- Expiry and dead letters -->
          <policyEntry queue="swept.>" expireMessagesPeriod="200" advisoryForConsumed="true"/>
          <policyEntry queue="individual.>" expireMessagesPeriod="200">
            <deadLetterStrategy><individualDeadLetterStrategy/></deadLetterStrategy>
          </policyEntry>
          <policyEntry topic="individual.>" expireMessagesPeriod="200">
            <deadLetterStrategy><individualDeadLetterStrategy/></deadLetterStrategy>
          </policyEntry>
          <policyEntry queue="prefixed.>" expireMessagesPeriod="200">
            <deadLetterStrategy>
              <individualDeadLetterStrategy queuePrefix="dead." processNonPersistent="true" processExpired="false"/>
            </deadLetterStrategy>
          </policyEntry>
          <policyEntry queue="named.>">
            <deadLetterStrategy>
              <sharedDeadLetterStrategy expiration="3600000">
                <deadLetterQueue><queue physicalName="graveyard"/></deadLetterQueue>
              </sharedDeadLetterStrategy>
            </deadLetterStrategy>
          </policyEntry>
          <policyEntry queue="ownGraveyard">
            <deadLetterStrategy>
              <sharedDeadLetterStrategy>
                <deadLetterQueue><queue physicalName="ownGraveyard"/></deadLetterQueue>
              </sharedDeadLetterStrategy>
            </deadLetterStrategy>
          </policyEntry>
          <policyEntry topic="perSubscriber.>">
            <deadLetterStrategy>
              <individualDeadLetterStrategy destinationPerDurableSubscriber="true" enableAudit="false"/>
            </deadLetterStrategy>
          </policyEntry>
          <policyEntry queue="discarding.>">
            <deadLetterStrategy><discarding/></deadLetterStrategy>
          </policyEntry>

          <!-- Limits -->
          <policyEntry queue="small.>" memoryLimit="256kb" producerFlowControl="false"/>
          <policyEntry queue="hard.>" memoryLimit="256kb">
            <pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy>
          </policyEntry>
          <policyEntry queue="hard.advised.>" memoryLimit="256kb" advisoryWhenFull="true" advisoryForFastProducers="true">
            <pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy>
          </policyEntry>
          <policyEntry queue="hard.failing.>" memoryLimit="256kb" sendFailIfNoSpace="true">
            <pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy>
          </policyEntry>
          <policyEntry queue="hard.patient.>" memoryLimit="256kb" sendFailIfNoSpaceAfterTimeout="1000">
            <pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy>
          </policyEntry>
          <policyEntry topic="hard.>" memoryLimit="256kb">
            <pendingSubscriberPolicy><vmCursor/></pendingSubscriberPolicy>
          </policyEntry>

          <!-- Retroactive consumers and idle destinations -->
          <policyEntry topic="lastImage.>">
            <subscriptionRecoveryPolicy><lastImageSubscriptionRecoveryPolicy/></subscriptionRecoveryPolicy>
          </policyEntry>
          <policyEntry topic="lastThree.>">
            <subscriptionRecoveryPolicy><fixedCountSubscriptionRecoveryPolicy maximumSize="3"/></subscriptionRecoveryPolicy>
          </policyEntry>
          <policyEntry topic="lastHour.>">
            <subscriptionRecoveryPolicy><timedSubscriptionRecoveryPolicy recoverDuration="3600000"/></subscriptionRecoveryPolicy>
          </policyEntry>
          <policyEntry topic="lastMoment.>">
            <subscriptionRecoveryPolicy><timedSubscriptionRecoveryPolicy recoverDuration="200"/></subscriptionRecoveryPolicy>
          </policyEntry>
          <policyEntry topic="alwaysRetroactive.>" alwaysRetroactive="true">
            <subscriptionRecoveryPolicy><lastImageSubscriptionRecoveryPolicy/></subscriptionRecoveryPolicy>
          </policyEntry>
          <policyEntry queue="collected.>" gcInactiveDestinations="true" inactiveTimeoutBeforeGC="1000"/>

          <!-- Slow consumers -->
          <policyEntry queue="flagged.>" advisoryForSlowConsumers="true"/>
          <policyEntry topic="flagged.>" advisoryForSlowConsumers="true"/>
          <policyEntry topic="keepThree.>" advisoryForDiscardingMessages="true">
            <pendingMessageLimitStrategy><constantPendingMessageLimitStrategy limit="3"/></pendingMessageLimitStrategy>
          </policyEntry>
          <policyEntry topic="keepNone.>">
            <pendingMessageLimitStrategy><constantPendingMessageLimitStrategy limit="0"/></pendingMessageLimitStrategy>
          </policyEntry>
          <policyEntry topic="keepTwicePrefetch.>">
            <pendingMessageLimitStrategy><prefetchRatePendingMessageLimitStrategy multiplier="2"/></pendingMessageLimitStrategy>
          </policyEntry>
          <policyEntry topic="keepUrgent.>">
            <pendingMessageLimitStrategy><constantPendingMessageLimitStrategy limit="3"/></pendingMessageLimitStrategy>
            <messageEvictionStrategy><oldestMessageWithLowestPriorityEvictionStrategy/></messageEvictionStrategy>
          </policyEntry>
          <policyEntry topic="keepLatest.>">
            <pendingMessageLimitStrategy><constantPendingMessageLimitStrategy limit="3"/></pendingMessageLimitStrategy>
            <messageEvictionStrategy><uniquePropertyMessageEvictionStrategy propertyName="symbol"/></messageEvictionStrategy>
          </policyEntry>
          <policyEntry topic="abortSlow.>" advisoryForSlowConsumers="true">
            <slowConsumerStrategy><abortSlowConsumerStrategy checkPeriod="250" maxSlowDuration="500"/></slowConsumerStrategy>
          </policyEntry>
          <policyEntry topic="abortConnection.>">
            <slowConsumerStrategy>
              <abortSlowConsumerStrategy checkPeriod="250" maxSlowDuration="500" abortConnection="true"/>
            </slowConsumerStrategy>
          </policyEntry>
          <policyEntry queue="abortSilent.>" advisoryForSlowConsumers="true">
            <slowConsumerStrategy>
              <abortSlowAckConsumerStrategy checkPeriod="250" maxSlowDuration="500" maxTimeSinceLastAck="4000"/>
            </slowConsumerStrategy>
          </policyEntry>

          <!-- Advisories that are off by default -->
          <policyEntry queue="advised.>" advisoryForDelivery="true" advisoryForDispatched="true"
                       advisoryForConsumed="true" sendAdvisoryIfNoConsumers="true"/>
          <policyEntry topic="advised.>" advisoryForDelivery="true" advisoryForConsumed="true" sendAdvisoryIfNoConsumers="true"/>
          <policyEntry queue="advised.withBody.>" advisoryForDelivery="true" includeBodyForAdvisory="true"/>
        </policyEntries>
      </policyMap>
    </destinationPolicy>

    <destinationInterceptors>
      <virtualDestinationInterceptor>
        <virtualDestinations>
          <virtualTopic name="VirtualTopic.>"/>
          <virtualTopic name="Affixed.*" prefix="Reader.*." postfix=".in"/>
          <virtualTopic name="Choosy.>" prefix="Chooser.*." selectorAware="true"/>
          <compositeQueue name="composite.split">
            <forwardTo>
              <queue physicalName="composite.split-queue"/>
              <topic physicalName="composite.split-topic"/>
            </forwardTo>
          </compositeQueue>
          <compositeQueue name="composite.tapped" forwardOnly="false">
            <forwardTo><queue physicalName="composite.tap"/></forwardTo>
          </compositeQueue>
          <compositeQueue name="composite.sorted">
            <forwardTo>
              <filteredDestination selector="size &lt; 10" queue="composite.sorted-small"/>
              <filteredDestination selector="size &gt; 5" queue="composite.sorted-large"/>
            </forwardTo>
          </compositeQueue>
          <compositeTopic name="composite.news">
            <forwardTo>
              <queue physicalName="composite.news-archive"/>
              <filteredDestination selector="urgent" topic="composite.news-alerts"/>
            </forwardTo>
          </compositeTopic>
        </virtualDestinations>
      </virtualDestinationInterceptor>
    </destinationInterceptors>

    <plugins>
      <statisticsBrokerPlugin/>
      <redeliveryPlugin fallbackToDeadLetter="true" sendToDlqIfMaxRetriesExceeded="true">
        <redeliveryPolicyMap>
          <redeliveryPolicyMap>
            <redeliveryPolicyEntries>
              <redeliveryPolicy queue="retried.>" maximumRedeliveries="2" initialRedeliveryDelay="1000"
                                useExponentialBackOff="true" backOffMultiplier="2"/>
            </redeliveryPolicyEntries>
          </redeliveryPolicyMap>
        </redeliveryPolicyMap>
      </redeliveryPlugin>
    </plugins>
  </broker>
</beans>
