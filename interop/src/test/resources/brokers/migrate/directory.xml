<!-- Both ends of a migration from a directory. Each test gives Classic its stores. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="localhost" dataDirectory="{{data}}"
          useJmx="false" schedulerSupport="true" {{attributes}}>
    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
    <destinationPolicy>
      <policyMap>
        <policyEntries>
          <policyEntry queue=">" {{policy}}/>
          <policyEntry queue="ranked" prioritizedMessages="true" {{policy}}/>
          <policyEntry topic=">" {{policy}}/>
        </policyEntries>
      </policyMap>
    </destinationPolicy>
    {{stores}}
  </broker>
</beans>
