<!-- Guests may use temporary destinations and advisories, and no real queue. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="guests" dataDirectory="{{data}}"
          useJmx="false">
    <transportConnectors>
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
              <authorizationEntry queue=">" read="staff" write="staff" admin="staff"/>
              <authorizationEntry topic="ActiveMQ.Advisory.>" read="staff,anonymous" write="staff,anonymous" admin="staff,anonymous"/>
            </authorizationEntries>
          </authorizationMap>
        </map>
      </authorizationPlugin>
    </plugins>
  </broker>
</beans>
