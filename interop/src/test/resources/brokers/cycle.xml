<!-- Composite queues that forward to each other. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="cycle" dataDirectory="{{data}}"
          useJmx="false">
    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
    <destinationInterceptors>
      <virtualDestinationInterceptor>
        <virtualDestinations>
          <compositeQueue name="ping"><forwardTo><queue physicalName="pong"/></forwardTo></compositeQueue>
          <compositeQueue name="pong"><forwardTo><queue physicalName="ping"/></forwardTo></compositeQueue>
        </virtualDestinations>
      </virtualDestinationInterceptor>
    </destinationInterceptors>
  </broker>
</beans>
