package amqd.differential;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;

/** One setting or one step of a scenario, written as {@code verb subject key=value...}. */
record Line(String verb, String subject, Map<String, String> options) {
    private static final Set<String> SETTINGS = Set.of("broker", "policy", "virtual", "composite", "plugin", "bridge");

    Line(String verb, String subject) {
        this(verb, subject, Map.of());
    }

    static Line parse(String text) {
        String[] words = text.trim().split(" +");
        if (words.length < 2) {
            throw new IllegalArgumentException("a line needs a verb and a subject: " + text);
        }
        var line = new Line(words[0], words[1]);
        for (int i = 2; i < words.length; i++) {
            String[] pair = words[i].split("=", 2);
            if (pair.length < 2) {
                throw new IllegalArgumentException(words[i] + " is not key=value, in: " + text);
            }
            line = line.with(pair[0], pair[1]);
        }
        return line;
    }

    /** Whether this is part of the activemq.xml, and not of the program. */
    boolean isSetting() {
        return SETTINGS.contains(verb);
    }

    boolean is(String... verbs) {
        return Set.of(verbs).contains(verb);
    }

    boolean has(String key) {
        return options.containsKey(key);
    }

    boolean has(String key, String value) {
        return value.equals(get(key));
    }

    /** Returns null if the option is absent. */
    String get(String key) {
        return options.get(key);
    }

    String get(String key, String otherwise) {
        return options.getOrDefault(key, otherwise);
    }

    int number(String key, int otherwise) {
        return has(key) ? Integer.parseInt(get(key)) : otherwise;
    }

    /** Whether this sends a message that expires before the next step. */
    boolean isShortLived() {
        return number("ttl", 0) == Player.SHORT_TTL_MILLIS;
    }

    /** Returns a copy with the option set, or without it if the value is null. */
    Line with(String key, Object value) {
        var changed = new LinkedHashMap<>(options);
        if (value == null) {
            changed.remove(key);
        } else {
            changed.put(key, value.toString());
        }
        return new Line(verb, subject, changed);
    }

    @Override
    public String toString() {
        var text = new StringBuilder(verb + " " + subject);
        options.forEach((key, value) -> text.append(' ').append(key).append('=').append(value));
        return text.toString();
    }
}
