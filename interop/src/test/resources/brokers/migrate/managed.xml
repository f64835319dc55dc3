<!-- A Classic with JMX, whose small journal files are soon deleted. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="localhost" dataDirectory="{{data}}">
    <managementContext>
      <managementContext createConnector="true" connectorHost="127.0.0.1" connectorPort="{{port.jmx}}" rmiServerPort="{{port.jmx}}"/>
    </managementContext>
    <persistenceAdapter>
      <kahaDB directory="{{data}}/kahadb" journalMaxFileLength="32kb" checkpointInterval="0" cleanupInterval="0" enableAckCompaction="false"/>
    </persistenceAdapter>
    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
  </broker>
</beans>
