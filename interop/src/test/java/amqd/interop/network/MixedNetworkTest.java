package amqd.interop.network;

import static amqd.interop.harness.Product.AMQD;
import static amqd.interop.harness.Product.CLASSIC;

import amqd.interop.harness.Product;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;

/** Networks of amqd and Classic. Run them with {@code make network-matrix}. */
@Tag("long")
@Execution(ExecutionMode.SAME_THREAD)
@Timeout(value = 10, unit = TimeUnit.MINUTES)
class MixedNetworkTest {
    private static final Product OTHER = Product.UNDER_TEST == AMQD ? CLASSIC : Product.UNDER_TEST;

    @Test
    void pairs() throws Exception {
        Topologies.pairs(OTHER, AMQD);
    }

    @Test
    void chainThroughClassic() throws Exception {
        Topologies.chain(AMQD, OTHER);
    }

    @Test
    void chainThroughAmqd() throws Exception {
        Topologies.chain(OTHER, AMQD);
    }

    @Test
    void meshWithOneClassic() throws Exception {
        Topologies.mesh(AMQD, OTHER, AMQD);
    }

    @Test
    void meshWithTwoClassics() throws Exception {
        Topologies.mesh(AMQD, OTHER, OTHER);
    }
}
