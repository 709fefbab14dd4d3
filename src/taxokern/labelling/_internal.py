"""What other packages may import beside the public names. It can change in any release."""

from taxokern.labelling._server import serve
from taxokern.labelling._start import open_session
