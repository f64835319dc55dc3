<!-- Virtual destinations in their less usual forms, and the policies that decide which subscriber gets what. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="routing" dataDirectory="{{data}}" useJmx="false">
    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
    <destinationPolicy>
      <policyMap>
        <policyEntries>
          <policyEntry topic="VirtualTopic.retained.>">
            <subscriptionRecoveryPolicy><fixedCountSubscriptionRecoveryPolicy maximumSize="3"/></subscriptionRecoveryPolicy>
          </policyEntry>
          <policyEntry topic="VirtualTopic.always.>" alwaysRetroactive="true">
            <subscriptionRecoveryPolicy><lastImageSubscriptionRecoveryPolicy/></subscriptionRecoveryPolicy>
          </policyEntry>
          <policyEntry topic="retained.>">
            <subscriptionRecoveryPolicy><fixedCountSubscriptionRecoveryPolicy maximumSize="3"/></subscriptionRecoveryPolicy>
          </policyEntry>
          <policyEntry topic="always.>" alwaysRetroactive="true">
            <subscriptionRecoveryPolicy><lastImageSubscriptionRecoveryPolicy/></subscriptionRecoveryPolicy>
          </policyEntry>
          <policyEntry topic="ordered.>"><dispatchPolicy><strictOrderDispatchPolicy/></dispatchPolicy></policyEntry>
          <policyEntry queue="ordered.>"><dispatchPolicy><strictOrderDispatchPolicy/></dispatchPolicy></policyEntry>
          <policyEntry topic="ranked.>"><dispatchPolicy><priorityDispatchPolicy/></dispatchPolicy></policyEntry>
        </policyEntries>
      </policyMap>
    </destinationPolicy>
    <destinationInterceptors>
      <virtualDestinationInterceptor>
        <virtualDestinations>
          <virtualTopic name="VirtualTopic.>"/>
          <virtualTopic name="Affixed.>" prefix="Reader.*." postfix=".in"/>
          <virtualTopic name="Choosy.>" prefix="Chooser.*." selectorAware="true"/>
          <virtualTopic name="Single.>" prefix="Only."/>
          <virtualTopic name="Wide.>" prefix="Any.*."/>
          <virtualTopic name="Wider.>" prefix="Every.*."/>
          <compositeTopic name="VirtualTopic.forwarded">
            <forwardTo><queue physicalName="forwarded"/></forwardTo>
          </compositeTopic>
          <compositeQueue name="sort.true.true" forwardOnly="true" sendWhenNotMatched="true">
            <forwardTo><filteredDestination selector="wanted" queue="sorted.true.true"/></forwardTo>
          </compositeQueue>
          <compositeQueue name="sort.true.false" forwardOnly="true" sendWhenNotMatched="false">
            <forwardTo><filteredDestination selector="wanted" queue="sorted.true.false"/></forwardTo>
          </compositeQueue>
          <compositeQueue name="sort.false.true" forwardOnly="false" sendWhenNotMatched="true">
            <forwardTo><filteredDestination selector="wanted" queue="sorted.false.true"/></forwardTo>
          </compositeQueue>
          <compositeQueue name="sort.false.false" forwardOnly="false" sendWhenNotMatched="false">
            <forwardTo><filteredDestination selector="wanted" queue="sorted.false.false"/></forwardTo>
          </compositeQueue>
          <compositeQueue name="twice.>">
            <forwardTo><queue physicalName="twice-broad"/></forwardTo>
          </compositeQueue>
          <compositeQueue name="twice.kept" forwardOnly="false">
            <forwardTo><queue physicalName="twice-narrow"/></forwardTo>
          </compositeQueue>
          <compositeQueue name="chain.first">
            <forwardTo><queue physicalName="chain.direct"/><queue physicalName="chain.second"/></forwardTo>
          </compositeQueue>
          <compositeQueue name="chain.second">
            <forwardTo><topic physicalName="VirtualTopic.chain"/></forwardTo>
          </compositeQueue>
          <compositeQueue name="Consumer.Onward.VirtualTopic.chain">
            <forwardTo><queue physicalName="chain.last"/></forwardTo>
          </compositeQueue>
          <compositeQueue name="unfiltered" sendWhenNotMatched="true">
            <forwardTo><filteredDestination queue="unfiltered-target"/></forwardTo>
          </compositeQueue>
        </virtualDestinations>
      </virtualDestinationInterceptor>
    </destinationInterceptors>
  </broker>
</beans>
