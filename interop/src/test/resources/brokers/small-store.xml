<!-- A store limit that a test can reach, at which sends wait. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="small-store" dataDirectory="{{data}}"
          useJmx="false">
    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
    <systemUsage>
      <systemUsage>
        <storeUsage><storeUsage limit="4 mb"/></storeUsage>
      </systemUsage>
    </systemUsage>
  </broker>
</beans>
