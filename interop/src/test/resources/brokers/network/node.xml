<!-- One broker of a network. All logins are checked, the bridges' too. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="{{name}}" dataDirectory="{{data}}" useJmx="false"
          {{id}}>
    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}" {{listener}}/>
    </transportConnectors>
    <networkConnectors>{{connectors}}</networkConnectors>
    <persistenceAdapter>
      <kahaDB directory="{{data}}" journalMaxFileLength="1mb"/>
    </persistenceAdapter>
    <destinationPolicy>
      <policyMap>
        <policyEntries>
          <policyEntry queue="replay.>">
            <networkBridgeFilterFactory>
              <conditionalNetworkBridgeFilterFactory replayWhenNoConsumers="true"/>
            </networkBridgeFilterFactory>
          </policyEntry>
          {{policy}}
        </policyEntries>
      </policyMap>
    </destinationPolicy>
    <plugins>
      <simpleAuthenticationPlugin>
        <users>
          <authenticationUser username="app" password="app" groups="users"/>
          <authenticationUser username="bridge" password="s3cret" groups="users,brokers"/>
        </users>
      </simpleAuthenticationPlugin>
    </plugins>
  </broker>
</beans>
