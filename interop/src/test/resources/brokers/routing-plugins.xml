<!-- The plugins and the rarer options that change where a message goes. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="plugins" dataDirectory="{{data}}" useJmx="false">
    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
    <systemUsage><systemUsage sendFailIfNoSpace="true"/></systemUsage>
    <destinationPolicy>
      <policyMap>
        <policyEntries>
          <policyEntry queue="Consumer.Small.>" memoryLimit="64kb">
            <pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy>
          </policyEntry>
          <policyEntry topic="direct.>"><dispatchPolicy><clientIdFilterDispatchPolicy/></dispatchPolicy></policyEntry>
          <policyEntry topic="custom.>">
            <dispatchPolicy><clientIdFilterDispatchPolicy ptpClientId="to" ptpSuffix=""/></dispatchPolicy>
          </policyEntry>
        </policyEntries>
      </policyMap>
    </destinationPolicy>
    <destinationInterceptors>
      <virtualDestinationInterceptor>
        <virtualDestinations>
          <virtualTopic name="VirtualTopic.>"/>
          <virtualTopic name="Choosy.>" selectorAware="true"/>
          <virtualTopic name="Lossy.>" dropOnResourceLimit="true"/>
          <virtualTopic name="Named.>" setOriginalDestination="false"/>
          <virtualTopic name="Left.>,Right.>"/>
        </virtualDestinations>
      </virtualDestinationInterceptor>
    </destinationInterceptors>
    <plugins>
      <virtualSelectorCacheBrokerPlugin persistFile="{{home}}/selectors.data" singleSelectorPerDestination="true" ignoreWildcardSelectors="true"/>
      <destinationPathSeparatorPlugin/>
    </plugins>
  </broker>
</beans>
