package pglock

import "strings"

// A namespace is the name of a store's schema, which is also that of its channel.
// All statements are written for the default one, and have "joblock" replaced.
type namespace struct {
	name    string
	renamer *strings.Replacer // nil for the default
}

var defaultNamespace = namespace{name: "joblock"}

// UseNamespace is [driver.Namespaced]. Its names need no escaping in quotes.
func (b *backend) UseNamespace(suffix string) {
	name := defaultNamespace.name + "_" + suffix
	quoted := `"` + name + `"`
	b.namespace = namespace{name, strings.NewReplacer("'joblock'", "'"+name+"'", "joblock.", quoted+".", " joblock;", " "+quoted+";", " joblock TO", " "+quoted+" TO")}
	for _, p := range []*pool{b.work, b.renewing, b.pool} {
		p.namespace = b.namespace
	}
}

func (n namespace) String() string { return n.name }

// sql returns a statement for this namespace.
func (n namespace) sql(statement string) string {
	if n.renamer == nil {
		return statement
	}
	return n.renamer.Replace(statement)
}
