<!-- MQTT on every kind of port, beside STOMP and OpenWire. The test supplies the WebSocket connector, which one Classic lacks. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="mqtt" dataDirectory="{{data}}" useJmx="false">
    <sslContext>
      <sslContext keyStore="file:{{keys}}/broker.jks" keyStorePassword="storepass" keyStoreKeyPassword="keypass"/>
    </sslContext>
    <transportConnectors>
      <transportConnector name="mqtt" uri="mqtt://127.0.0.1:{{port.mqtt}}"/>
      <transportConnector name="tls" uri="mqtt+ssl://127.0.0.1:{{port.tls}}"/>
      <transportConnector name="auto" uri="auto://127.0.0.1:{{port.auto}}"/>
      <transportConnector name="virtual"
          uri="mqtt+nio://127.0.0.1:{{port.virtual}}?transport.subscriptionStrategy=mqtt-virtual-topic-subscriptions"/>
      <transportConnector name="stomp" uri="stomp://127.0.0.1:{{port.stomp}}"/>
      {{webSocket}}
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
    <plugins>
      <simpleAuthenticationPlugin anonymousAccessAllowed="true">
        <users><authenticationUser username="ann" password="secret" groups="staff"/></users>
      </simpleAuthenticationPlugin>
      <authorizationPlugin>
        <map>
          <authorizationMap>
            <authorizationEntries>
              <authorizationEntry topic=">" read="staff" write="staff" admin="staff"/>
              <authorizationEntry topic="mqtt.>" read="*" write="*" admin="*"/>
              <authorizationEntry topic="VirtualTopic.>" read="*" write="*" admin="*"/>
              <authorizationEntry topic="ActiveMQ.Advisory.>" read="*" write="*" admin="*"/>
              <authorizationEntry queue=">" read="*" write="*" admin="*"/>
            </authorizationEntries>
          </authorizationMap>
        </map>
      </authorizationPlugin>
    </plugins>
  </broker>
</beans>
