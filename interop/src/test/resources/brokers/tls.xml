<!-- TLS and mutual TLS, with an inline login. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="tls" dataDirectory="{{data}}"
          useJmx="false" persistent="false" populateJMSXUserID="true">
    <sslContext>
      <sslContext keyStore="file:{{keys}}/broker.jks" keyStorePassword="storepass" keyStoreKeyPassword="keypass"
                  trustStore="file:{{keys}}/trust.jks" trustStorePassword="storepass"/>
    </sslContext>
    <transportConnectors>
      <transportConnector name="tls" uri="ssl://127.0.0.1:{{port.tls}}"/>
      <transportConnector name="mutual" uri="ssl://127.0.0.1:{{port.mutual}}?needClientAuth=true"/>
      <transportConnector name="modern" uri="ssl://127.0.0.1:{{port.modern}}?transport.enabledProtocols=TLSv1.3"/>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
    <plugins>
      <simpleAuthenticationPlugin>
        <users><authenticationUser username="bob" password="bob-secret" groups="staff"/></users>
      </simpleAuthenticationPlugin>
    </plugins>
  </broker>
</beans>
