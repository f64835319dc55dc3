package amqd.interop.harness;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.concurrent.Semaphore;
import org.junit.jupiter.api.extension.AfterAllCallback;
import org.junit.jupiter.api.extension.BeforeAllCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.ExtensionContext.Namespace;

/** Gives each {@link JmsTest} its running broker: the class's own, or the one that all others share. */
final class BrokerSupplier implements BeforeAllCallback, BeforeEachCallback, AfterAllCallback {
    private static final Namespace NAMESPACE = Namespace.create(BrokerSupplier.class);

    /** Classic's JVMs would starve each other of CPU while they start. */
    private static final Semaphore ownBrokers =
            new Semaphore(Product.UNDER_TEST == Product.AMQD ? Integer.MAX_VALUE : 1);

    @Override
    public void beforeAll(ExtensionContext context) {
        if (ownBroker(context) != null) {
            ownBrokers.acquireUninterruptibly();
        }
    }

    @Override
    public void beforeEach(ExtensionContext context) throws IOException {
        OwnBroker own = ownBroker(context);
        Broker broker;
        if (own == null) {
            broker = stored(context.getRoot(), "shared", "shared");
        } else {
            broker = stored(classContext(context), context.getRequiredTestClass(), own.value());
            if (!broker.isAlive()) {
                broker.start(); // an earlier test left it stopped
            }
        }
        ((JmsTest) context.getRequiredTestInstance()).broker = broker;
    }

    @Override
    public void afterAll(ExtensionContext context) {
        if (ownBroker(context) == null) {
            return;
        }
        try { // remove throws again if the broker failed to start
            Broker broker = context.getStore(NAMESPACE).remove(context.getRequiredTestClass(), Broker.class);
            if (broker != null) {
                broker.close();
            }
        } finally {
            ownBrokers.release();
        }
    }

    private static OwnBroker ownBroker(ExtensionContext context) {
        return context.getRequiredTestClass().getAnnotation(OwnBroker.class);
    }

    private static ExtensionContext classContext(ExtensionContext context) {
        return context.getTestMethod().isEmpty() ? context : classContext(context.getParent().orElseThrow());
    }

    private static Broker stored(ExtensionContext scope, Object key, String fixture) {
        return scope.getStore(NAMESPACE).getOrComputeIfAbsent(key, absent -> {
            try {
                return new Broker(fixture).start();
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }, Broker.class);
    }
}
