package ec2

import (
	"encoding/xml"
	"fmt"
	"slices"
)

// node is any XML element, with what it contains.
type node struct {
	XMLName  xml.Name
	Text     string  `xml:",chardata"`
	Children []*node `xml:",any"`
}

func parse(text string) *node {
	root := new(node)
	_ = xml.Unmarshal([]byte(text), root)
	return root
}

// all returns every element of a name below this one, at any depth.
func (n *node) all(name string) []*node {
	var found []*node
	for _, child := range n.Children {
		if child.XMLName.Local == name {
			found = append(found, child)
		}
		found = append(found, child.all(name)...)
	}
	return found
}

// text returns that of the first element of a name below this one, or "" if there is none.
func (n *node) text(name string) string {
	found := n.all(name)
	if len(found) == 0 {
		return ""
	}
	return found[0].Text
}

// put replaces the children of a name by one that contains the given XML.
func (n *node) put(name, inner string) {
	n.Children = slices.DeleteFunc(n.Children, func(child *node) bool { return child.XMLName.Local == name })
	n.Children = append(n.Children, parse(fmt.Sprintf("<%s>%s</%[1]s>", name, inner)))
}

func (n *node) reply() reply {
	text, _ := xml.Marshal(n)
	return success(string(text))
}
