package amqd.frameworks;

import jakarta.jms.MessageListener;
import jakarta.resource.ResourceException;
import jakarta.resource.spi.work.ExecutionContext;
import jakarta.resource.spi.work.Work;
import jakarta.resource.spi.work.WorkListener;
import jakarta.resource.spi.work.WorkManager;
import jakarta.transaction.TransactionManager;
import org.apache.activemq.ra.ActiveMQActivationSpec;
import org.apache.activemq.ra.ActiveMQResourceAdapter;
import org.springframework.jca.support.SimpleBootstrapContext;
import org.springframework.jms.listener.endpoint.JmsMessageEndpointFactory;

/** What an application server gives activemq-ra for its message-driven beans: threads, and Spring's JCA endpoints. */
final class Container implements WorkManager, AutoCloseable {
    private final ActiveMQResourceAdapter adapter = new ActiveMQResourceAdapter();

    Container(String url) throws ResourceException {
        adapter.setServerUrl(url);
        adapter.start(new SimpleBootstrapContext(this));
    }

    /** Runs each delivery to the bean in a transaction of the manager, unless that is null. */
    void deploy(ActiveMQActivationSpec spec, TransactionManager manager, MessageListener bean) throws ResourceException {
        var endpoints = new JmsMessageEndpointFactory();
        endpoints.setMessageListener(bean);
        if (manager != null) {
            endpoints.setTransactionManager(manager);
        }
        spec.setResourceAdapter(adapter);
        spec.validate();
        adapter.endpointActivation(endpoints, spec);
    }

    @Override
    public void close() {
        adapter.stop();
    }

    @Override
    public void scheduleWork(Work work) {
        var thread = new Thread(work, "container");
        thread.setDaemon(true);
        thread.start();
    }

    @Override
    public void scheduleWork(Work work, long timeout, ExecutionContext context, WorkListener listener) {
        scheduleWork(work);
    }

    @Override
    public long startWork(Work work) {
        scheduleWork(work);
        return UNKNOWN;
    }

    @Override
    public long startWork(Work work, long timeout, ExecutionContext context, WorkListener listener) {
        return startWork(work);
    }

    @Override
    public void doWork(Work work) {
        work.run();
    }

    @Override
    public void doWork(Work work, long timeout, ExecutionContext context, WorkListener listener) {
        work.run();
    }
}
