<!-- Logins and permissions from a directory. The logins' part is in ldap/login.config. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="ldap" dataDirectory="{{data}}"
          useJmx="false" persistent="false" populateJMSXUserID="true" useAuthenticatedPrincipalForJMSXUserID="true">
    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
    <plugins>
      <jaasAuthenticationPlugin configuration="directory"/>
      <authorizationPlugin>
        <map>
          <cachedLDAPAuthorizationMap
              connectionURL="ldaps://localhost:{{port.ldaps}}"
              connectionUsername="cn=broker,dc=example,dc=com" connectionPassword="broker-secret"
              queueSearchBase="ou=Queue,ou={{tree}},dc=example,dc=com"
              topicSearchBase="ou=Topic,ou={{tree}},dc=example,dc=com"
              tempSearchBase="ou=Temp,ou={{tree}},dc=example,dc=com"
              legacyGroupMapping="{{legacy}}" refreshInterval="1000"/>
        </map>
      </authorizationPlugin>
    </plugins>
  </broker>
</beans>
