<!-- Both ends of a migration: the same routing, and limits that each test sets. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="localhost" dataDirectory="{{data}}"
          useJmx="false" schedulerSupport="{{scheduler}}" advisorySupport="{{advisories}}">
    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
    <destinationPolicy>
      <policyMap>
        <policyEntries>
          <policyEntry topic=">">
            <pendingMessageLimitStrategy><constantPendingMessageLimitStrategy limit="10"/></pendingMessageLimitStrategy>
          </policyEntry>
          <policyEntry queue="ranked" prioritizedMessages="true"/>
          <policyEntry queue="withheld" consumersBeforeDispatchStarts="5" timeBeforeDispatchStarts="600000"/>
        </policyEntries>
      </policyMap>
    </destinationPolicy>
    <destinationInterceptors>
      <virtualDestinationInterceptor>
        <virtualDestinations>
          <virtualTopic name="VirtualTopic.>" prefix="Consumer.*."/>
          <compositeQueue name="relay" forwardOnly="false"><forwardTo><queue physicalName="relayed"/></forwardTo></compositeQueue>
        </virtualDestinations>
      </virtualDestinationInterceptor>
    </destinationInterceptors>
    <systemUsage>
      <systemUsage>
        <memoryUsage><memoryUsage limit="{{memory}}"/></memoryUsage>
        <storeUsage><storeUsage limit="{{store}}"/></storeUsage>
      </systemUsage>
    </systemUsage>
  </broker>
</beans>
