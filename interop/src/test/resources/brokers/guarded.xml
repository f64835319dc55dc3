<!-- Inline logins, anonymous access and permissions. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="guarded" dataDirectory="{{data}}"
          useJmx="false" persistent="false" populateJMSXUserID="true">
    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
    <destinationInterceptors>
      <virtualDestinationInterceptor>
        <virtualDestinations>
          <virtualTopic name="VirtualTopic.>" prefix="Consumer.*."/>
          <compositeQueue name="open.relay"><forwardTo><queue physicalName="secret.relayed"/></forwardTo></compositeQueue>
        </virtualDestinations>
      </virtualDestinationInterceptor>
    </destinationInterceptors>
    <plugins>
      <statisticsBrokerPlugin/>
      <simpleAuthenticationPlugin anonymousAccessAllowed="true" anonymousUser="visitor" anonymousGroup="visitors">
        <users>
          <authenticationUser username="root" password="root-secret" groups="admins"/>
          <authenticationUser username="ann" password="ann-secret" groups="users"/>
          <authenticationUser username="bob" password="bob-secret" groups="users, auditors"/>
        </users>
      </simpleAuthenticationPlugin>
      <authorizationPlugin>
        <map>
          <authorizationMap>
            <authorizationEntries>
              <authorizationEntry queue=">" read="admins" write="admins" admin="admins"/>
              <authorizationEntry topic=">" read="admins" write="admins" admin="admins"/>
              <authorizationEntry queue="open.>" read="users,visitors" write="users" admin="users"/>
              <authorizationEntry queue="fixed.>" read="users" write="users"/>
              <authorizationEntry queue="secret.audited.>" read="auditors"/>
              <authorizationEntry topic="ActiveMQ.Advisory.>" admin="*"/>
              <authorizationEntry topic="ActiveMQ.Advisory.Expired.>,ActiveMQ.Advisory.Consumer.>" read="users"/>
              <authorizationEntry topic="ActiveMQ.Advisory.TempQueue,ActiveMQ.Advisory.TempTopic" read="*"/>
            </authorizationEntries>
            <tempDestinationAuthorizationEntry>
              <tempDestinationAuthorizationEntry read="admins,auditors" write="admins,auditors" admin="admins,auditors"/>
            </tempDestinationAuthorizationEntry>
          </authorizationMap>
        </map>
      </authorizationPlugin>
    </plugins>
  </broker>
</beans>
