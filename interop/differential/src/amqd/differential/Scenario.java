package amqd.differential;

import static java.util.stream.Collectors.joining;

import amqd.differential.Features.Feature;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** The settings of one or two brokers, and a program for their clients. Any of its lines and options can be left out. */
record Scenario(List<Line> lines) {
    static Scenario generate(long seed, List<Feature> with, List<Feature> without) {
        var dice = new Dice(seed);
        var features = new Features(dice, with, without);
        var lines = new ArrayList<>(new SettingsGenerator(dice, features).generate());
        lines.addAll(new ProgramGenerator(dice, features).generate());
        return new Scenario(lines);
    }

    static Scenario read(Path file) throws IOException {
        return new Scenario(Files.readAllLines(file).stream()
                .filter(text -> !text.isBlank() && !text.startsWith("#"))
                .map(Line::parse)
                .toList());
    }

    List<Line> all(String verb) {
        return lines.stream().filter(line -> line.is(verb)).toList();
    }

    boolean uses(String option) {
        return lines.stream().anyMatch(line -> line.has(option));
    }

    List<Line> steps() {
        return lines.stream().filter(line -> !line.isSetting()).toList();
    }

    boolean isBridged() {
        return !all("bridge").isEmpty();
    }

    @Override
    public String toString() {
        return lines.stream().map(line -> line + "\n").collect(joining());
    }
}
