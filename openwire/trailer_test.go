package openwire

import "testing"

func TestTrailerIsHiddenAndOutlastsNewProperties(t *testing.T) {
	var m Message
	SetTrailer(&m, nil, []byte("A"), []byte("BC"))
	for _, properties := range []map[string]any{{"a": true}, nil} {
		if err := m.SetProperties(properties); err != nil {
			t.Fatal(err)
		}
		got, err := m.Properties()
		if _, trailer := Trailer(&m); string(trailer) != "ABC" || len(got) != len(properties) || err != nil || m.Validate() != nil {
			t.Errorf("the trailer is %q and the properties are %v, with the error %v", trailer, got, err)
		}
	}
	DropTrailer(&m)
	if len(m.MarshalledProperties) != 4 {
		t.Errorf("%q is left", m.MarshalledProperties)
	}
}

func TestPropertyThatEndsLikeATrailerIsNone(t *testing.T) {
	var m Message
	if err := m.SetProperties(map[string]any{"a": []byte("A" + trailerMark)}); err != nil {
		t.Fatal(err)
	}
	if properties, trailer := Trailer(&m); trailer != nil || len(properties) != len(m.MarshalledProperties) {
		t.Errorf("the trailer is %q", trailer)
	}
}
