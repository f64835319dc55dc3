<!-- AMQP on every kind of port that both brokers have, beside STOMP and OpenWire. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="amqp" dataDirectory="{{data}}" useJmx="false"
          schedulerSupport="true" populateJMSXUserID="true">
    <sslContext>
      <sslContext keyStore="file:{{keys}}/broker.jks" keyStorePassword="storepass" keyStoreKeyPassword="keypass"/>
    </sslContext>
    <transportConnectors>
      <transportConnector name="amqp" uri="amqp://127.0.0.1:{{port.amqp}}?wireFormat.allowNonSaslConnections=true&amp;transport.transformer=jms"/>
      <transportConnector name="tls" uri="amqp+ssl://127.0.0.1:{{port.tls}}"/>
      <transportConnector name="native" uri="amqp+nio://127.0.0.1:{{port.native}}"/>
      <transportConnector name="auto" uri="auto://127.0.0.1:{{port.auto}}"/>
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
              <authorizationEntry queue="amqp.>" read="*" write="*" admin="*"/>
              <authorizationEntry topic="amqp.>" read="*" write="*" admin="*"/>
              <authorizationEntry queue="ActiveMQ.DLQ" read="*" write="*" admin="*"/>
              <authorizationEntry topic="ActiveMQ.Advisory.>" read="*" write="*" admin="*"/>
            </authorizationEntries>
          </authorizationMap>
        </map>
      </authorizationPlugin>
    </plugins>
  </broker>
</beans>
