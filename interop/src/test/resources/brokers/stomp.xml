<!-- STOMP on every kind of port. The test supplies the WebSocket connectors, which one Classic lacks. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="stomp" dataDirectory="{{data}}" useJmx="false">
    <sslContext>
      <sslContext keyStore="file:{{keys}}/broker.jks" keyStorePassword="storepass" keyStoreKeyPassword="keypass"/>
    </sslContext>
    <transportConnectors>
      <transportConnector name="stomp" uri="stomp://127.0.0.1:{{port.stomp}}"/>
      <transportConnector name="tls" uri="stomp+ssl://127.0.0.1:{{port.tls}}"/>
      <transportConnector name="auto" uri="auto://127.0.0.1:{{port.auto}}"/>
      {{webSockets}}
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
    <destinationPolicy>
      <policyMap>
        <policyEntries>
          <policyEntry topic=">" advisoryForSlowConsumers="true"/>
        </policyEntries>
      </policyMap>
    </destinationPolicy>
    <plugins>
      <simpleAuthenticationPlugin anonymousAccessAllowed="true">
        <users><authenticationUser username="ann" password="se:cret" groups="staff"/></users>
      </simpleAuthenticationPlugin>
    </plugins>
  </broker>
</beans>
