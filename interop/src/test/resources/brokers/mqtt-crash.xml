<!-- A broker with Classic's defaults, and an MQTT port. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="crash" dataDirectory="{{data}}" useJmx="false">
    <transportConnectors>
      <transportConnector name="mqtt" uri="mqtt://127.0.0.1:{{port.mqtt}}"/>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
  </broker>
</beans>
