<!-- A source behind mutual TLS and a login, with a queue that one user may not read. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="guarded" dataDirectory="{{data}}"
          useJmx="false" populateJMSXUserID="true">
    <sslContext>
      <sslContext keyStore="file:{{keys}}/broker.jks" keyStorePassword="storepass" keyStoreKeyPassword="keypass"
                  trustStore="file:{{keys}}/trust.jks" trustStorePassword="storepass"/>
    </sslContext>
    <transportConnectors>
      <transportConnector name="mutual" uri="ssl://127.0.0.1:{{port.mutual}}?needClientAuth=true"/>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
    <plugins>
      <simpleAuthenticationPlugin>
        <users>
          <authenticationUser username="root" password="root-secret" groups="admins,all"/>
          <authenticationUser username="ann" password="ann-secret" groups="users,all"/>
          <authenticationUser username="bob" password="bob-secret" groups="all"/>
        </users>
      </simpleAuthenticationPlugin>
      <authorizationPlugin>
        <map>
          <authorizationMap>
            <authorizationEntries>
              <authorizationEntry queue=">" read="admins" write="admins" admin="admins"/>
              <authorizationEntry topic=">" read="admins" write="admins" admin="admins"/>
              <authorizationEntry queue="open" read="users" write="users" admin="users"/>
              <authorizationEntry topic="ActiveMQ.Advisory.>" read="users" admin="all"/>
            </authorizationEntries>
          </authorizationMap>
        </map>
      </authorizationPlugin>
    </plugins>
  </broker>
</beans>
