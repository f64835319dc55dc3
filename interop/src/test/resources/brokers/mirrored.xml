<!-- Every queue is mirrored to a topic, and that topic is a virtual one. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="mirrored" dataDirectory="{{data}}"
          useJmx="false" anonymousProducerAdvisorySupport="true"
          useVirtualDestSubs="true">
    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
    <destinationInterceptors>
      <mirroredQueue/>
      <virtualDestinationInterceptor>
        <virtualDestinations>
          <virtualTopic name="VirtualTopic.>"/>
        </virtualDestinations>
      </virtualDestinationInterceptor>
    </destinationInterceptors>
  </broker>
</beans>
