<!-- TLS and mutual TLS, with logins by password and by certificate from a login.config beside this file. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="jaas" dataDirectory="{{data}}"
          useJmx="false" persistent="false" populateJMSXUserID="true" useAuthenticatedPrincipalForJMSXUserID="true">
    <sslContext>
      <sslContext keyStore="file:{{keys}}/broker.jks" keyStorePassword="storepass" keyStoreKeyPassword="keypass"
                  trustStore="file:{{keys}}/trust.jks" trustStorePassword="storepass"/>
    </sslContext>
    <transportConnectors>
      <transportConnector name="tls" uri="ssl://127.0.0.1:{{port.tls}}?wantClientAuth=true"/>
      <transportConnector name="mutual" uri="ssl://127.0.0.1:{{port.mutual}}?needClientAuth=true"/>
      <transportConnector name="auto" uri="auto://127.0.0.1:{{port.auto}}?auto.protocols=default,stomp"/>
      <transportConnector name="narrow" uri="auto://127.0.0.1:{{port.narrow}}?auto.protocols=default"/>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
    <plugins>
      <jaasDualAuthenticationPlugin configuration="passwords" sslConfiguration="certificates"/>
      <authorizationPlugin>
        <map>
          <authorizationMap>
            <authorizationEntries>
              <authorizationEntry queue="staff.>" read="staff" write="staff" admin="staff"/>
              <authorizationEntry queue="lobby.>" read="guests" write="guests" admin="guests"/>
              <authorizationEntry queue="own.>" read="bob" write="bob" admin="bob" groupClass="org.apache.activemq.jaas.UserPrincipal"/>
              <authorizationEntry topic="ActiveMQ.Advisory.>" read="*" write="*" admin="*"/>
            </authorizationEntries>
          </authorizationMap>
        </map>
      </authorizationPlugin>
    </plugins>
  </broker>
</beans>
