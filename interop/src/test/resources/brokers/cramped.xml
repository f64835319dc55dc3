<!-- Broker-wide limits that a test can reach. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="cramped" dataDirectory="{{data}}"
          useJmx="false">
    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
    <destinationPolicy>
      <policyMap>
        <policyEntries>
          <policyEntry queue="dropping.>" expireMessagesPeriod="200">
            <deadLetterStrategy><sharedDeadLetterStrategy processExpired="false"/></deadLetterStrategy>
          </policyEntry>
        </policyEntries>
      </policyMap>
    </destinationPolicy>
    <persistenceAdapter>
      <kahaDB directory="{{data}}" journalMaxFileLength="512kb" cleanupInterval="500" checkpointInterval="500"/>
    </persistenceAdapter>
    <systemUsage>
      <systemUsage sendFailIfNoSpace="true">
        <memoryUsage><memoryUsage limit="2 mb"/></memoryUsage>
        <storeUsage><storeUsage limit="4 mb"/></storeUsage>
        <tempUsage><tempUsage limit="4 mb"/></tempUsage>
      </systemUsage>
    </systemUsage>
  </broker>
</beans>
