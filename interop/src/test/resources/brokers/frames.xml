<!-- Two connectors with different frame limits. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="frames" dataDirectory="{{data}}" useJmx="false">
    <destinationInterceptors>
      <virtualDestinationInterceptor>
        <virtualDestinations>
          <virtualTopic name="VirtualTopic.&gt;" prefix="Consumer.*." selectorAware="true"/>
        </virtualDestinations>
      </virtualDestinationInterceptor>
    </destinationInterceptors>
    <transportConnectors>
      <transportConnector name="small" uri="tcp://127.0.0.1:{{port.small}}?wireFormat.maxFrameSize=16384"/>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}?wireFormat.maxFrameSize=1048576"/>
    </transportConnectors>
  </broker>
</beans>
